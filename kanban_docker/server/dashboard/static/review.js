// The review page's diff: fetches each file's lines as they are needed, keeps seen marks, and opens line comments.
// It is a module, so its names are its own. It uses those of the other scripts.

const BATCH = 10;
const FETCHED_UNASKED = 100; // So that the browser's own search finds all of an ordinary change.
const CARDS_REMEMBERED = 50;
const [SEEN, SPLIT, SAID] = ["seen", "split", "said"].map((name) => `${STORAGE_KEY} ${name}`);

const pane = document.getElementById("diff");
const files = [...document.querySelectorAll(".file")];
const keyOf = (file) => file.id.slice("file-".length);
const fileOf = (key) => document.getElementById(`file-${key}`);
const isWide = matchMedia("(min-width: 861px)");
const isSplit = () => isWide.matches && localStorage.getItem(SPLIT) === "true";

// Fetching lines

const views = new Map(files.map((file) => [file, { key: keyOf(file), unfold: false, reveal: [] }]));
const [fetched, near, asked] = [new Set(), new Set(), new Set()];
let isFetching = false;

async function fetchLines() {
  if (isFetching) return;
  isFetching = true;
  while (true) {
    const due = [...new Set([...asked, ...near, ...files.slice(0, FETCHED_UNASKED)])];
    const batch = due.filter((file) => file.open && !fetched.has(file)).slice(0, BATCH);
    if (!batch.length) break;
    for (const file of batch) {
      fetched.add(file);
      asked.delete(file);
    }
    await fill(batch);
  }
  isFetching = false;
}

function fetchAgain(file) {
  fetched.delete(file);
  asked.add(file);
  fetchLines();
}

async function fill(batch) {
  const body = JSON.stringify({ wanted: batch.map((file) => views.get(file)), split: isSplit() });
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body };
  let cause = "No answer came.";
  try {
    const reply = await ask(`${pane.dataset.round}/files?since=${pane.dataset.since}`, options);
    if (reply.ok) {
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      return page.querySelectorAll(".lines").forEach((lines) => show(fileOf(lines.dataset.key), lines));
    }
    cause = (await reply.json()).error;
  } catch {
    // It is said below.
  }
  batch.forEach((file) => showFailure(file, cause));
}

function show(file, lines) {
  const [old, focused] = [file.querySelector(".lines"), document.activeElement];
  const [forms, hadFocus] = [old.querySelectorAll("form.remark"), old.contains(focused)];
  old.replaceWith(lines);
  forms.forEach((form) => placeForm(file, form));
  if (hadFocus) restoreFocus([focused, lines]);
}

function showFailure(file, cause) {
  const notice = document.getElementById("not-fetched").content.firstElementChild.cloneNode(true);
  notice.querySelector("span").textContent = cause;
  file.querySelector(".not-fetched")?.remove();
  file.querySelector(".lines").prepend(notice);
}

function applyLayout() {
  document.body.classList.toggle("is-split", isSplit());
  document.getElementById("split").ariaPressed = isSplit();
  fetched.clear();
  fetchLines();
}

// Seen marks. One holds for as long as both versions of its file are the same.

const allSeen = () => new Map(JSON.parse(localStorage.getItem(SEEN)));
const markOf = (file) => `${keyOf(file)} ${file.dataset.version}`;
const boxOf = (file) => file.querySelector("summary input");

function showSeen(file, isSeen) {
  [boxOf(file).checked, file.open] = [isSeen, !isSeen];
  document.querySelector(`#file-list [href="#${file.id}"]`)?.classList.toggle("seen", isSeen);
}

function countSeen() {
  const count = pane.querySelectorAll("summary :checked").length;
  document.getElementById("seen-count").textContent = count ? `${count} seen` : "";
}

function setSeen(file, isSeen) {
  const [cards, { card }] = [allSeen(), pane.dataset];
  const marks = (cards.get(card) ?? []).filter((mark) => mark !== markOf(file));
  cards.delete(card);
  cards.set(card, isSeen ? [...marks, markOf(file)] : marks);
  localStorage.setItem(SEEN, JSON.stringify([...cards].slice(-CARDS_REMEMBERED)));
  showSeen(file, isSeen);
  countSeen();
  if (isSeen) file.scrollIntoView({ block: "nearest" });
}

function markFileInView() {
  const unseen = files.filter((file) => !boxOf(file).checked);
  const index = unseen.findIndex((file) => file.getBoundingClientRect().bottom > 40);
  if (index < 0 || unseen[index].getBoundingClientRect().top > innerHeight) return;
  setSeen(unseen[index], true);
  unseen[index + 1]?.scrollIntoView();
}

// Line comments. A form's id says what it is about, so that drafts.js can keep its text across a reload.

const formPrefix = () => `remark/${pane.dataset.round.split("/").at(-1)}-${pane.dataset.since}`;
const placeOf = (cell) => ({ side: cell.dataset.place.slice(0, 3), line: Number(cell.dataset.place.slice(4)) });

function rangeOf(form) {
  const numbers = form.elements.lines.value.split("-").map(Number);
  return { side: form.elements.side.value, first: Math.min(...numbers), last: Math.max(...numbers) };
}

function openForm(file, side, lines, text = "") {
  const id = [formPrefix(), keyOf(file), side, lines].join("/");
  let form = document.getElementById(id);
  if (!form) {
    form = document.getElementById("new-remark").content.firstElementChild.cloneNode(true);
    form.id = id;
    for (const [name, value] of Object.entries({ file: keyOf(file), side, lines, text })) form.elements[name].value = value;
    storeDraft(form.elements.text);
    placeForm(file, form);
  }
  return form;
}

function placeForm(file, form) {
  const { side, last } = rangeOf(form);
  const row = file.querySelector(`[data-place="${side}:${last}"]`)?.parentElement;
  if (row) {
    const holder = Object.assign(document.createElement("tr"), { className: "remarks" });
    Object.assign(holder.insertCell(), { colSpan: row.closest("table").querySelectorAll("col").length }).append(form);
    row.after(holder);
  } else {
    file.querySelector(".lines").append(form);
  }
  markPicked(file);
}

function closeForm(form) {
  const file = form.closest(".file");
  forgetDrafts(form);
  (form.closest("tr") ?? form).remove();
  markPicked(file);
}

function markPicked(file) {
  const ranges = [...file.querySelectorAll("form.remark")].map(rangeOf);
  for (const cell of file.querySelectorAll("[data-place]")) {
    const { side, line } = placeOf(cell);
    cell.classList.toggle("picked", ranges.some((range) => range.side === side && range.first <= line && line <= range.last));
  }
}

// A click picks a line. A drag picks a range, and so does a click with Shift, which stretches the last form.
let pressed, lastForm;
function pick(cell, isStretching) {
  const file = cell.closest(".file");
  const { side, line } = placeOf(pressed);
  const end = placeOf(cell);
  const numbers = end.side === side && file.contains(pressed) ? [line, end.line] : [line];
  let text = "";
  if (isStretching && file.contains(lastForm) && rangeOf(lastForm).side === side) {
    numbers.push(...[rangeOf(lastForm).first, rangeOf(lastForm).last].filter(Boolean));
    text = lastForm.elements.text.value;
    closeForm(lastForm);
  }
  const lines = [...new Set([Math.min(...numbers), Math.max(...numbers)])].join("-");
  lastForm = openForm(pressed.closest(".file"), side, lines, text);
  lastForm.elements.text.focus();
}

// A draft about another version of the work has no lines to go back to, so it is offered as a plain comment.
function restoreForms() {
  const prefix = `${STORAGE_KEY} ${location.pathname} `;
  for (const [key, text] of Object.entries(sessionStorage)) {
    const match = key.startsWith(prefix) && key.slice(prefix.length).match(/^(remark\/[^/]+)\/(\w+)\/(\w+)\/(\S*) text$/);
    if (!match) continue;
    const [, version, fileKey, side, lines] = match;
    if (version === formPrefix() && fileOf(fileKey)) {
      fileOf(fileKey).open = true;
      openForm(fileOf(fileKey), side, lines, text);
    } else {
      const form = Object.assign(document.createElement("form"), { action: location.pathname });
      rescueIfGone({ field: form, form, text, key });
    }
  }
}

// The list beside the diff is kept current, so it tells which files' comments have changed.
const listedComments = () => new Set([...document.querySelectorAll("[data-state]")].map(({ dataset }) => `${dataset.file} ${dataset.state}`));
let comments = listedComments();
function followComments() {
  const known = comments;
  comments = listedComments();
  for (const entry of comments.symmetricDifference(known)) {
    const file = fileOf(entry.split(" ")[0]);
    if (file) fetchAgain(file);
  }
}

// A verdict would leave behind a comment that is written and not yet added.
function holdVerdict(event) {
  const [draft] = event.target.id === "judge" ? draftsIn(pane) : [];
  if (!draft) return;
  event.preventDefault();
  event.stopPropagation();
  draft.field.closest(".file").open = true;
  draft.field.focus();
  say("This line comment has not been added yet. Add it or cancel it, and then give your verdict.", true);
}

function onClick({ target }) {
  const file = target.closest(".file");
  if (target.id === "split") {
    localStorage.setItem(SPLIT, !isSplit());
    applyLayout();
  } else if (target.matches("summary input")) {
    setSeen(file, target.checked);
  } else if (target.matches("[data-write]")) {
    lastForm = openForm(file, "new", "");
    lastForm.elements.text.focus();
  } else if (target.matches("[data-unfold], [data-reveal], [data-retry]")) {
    if (target.dataset.reveal) views.get(file).reveal.push(target.dataset.reveal.split("-").map(Number));
    if (!target.matches("[data-retry]")) views.get(file).unfold = true;
    fetchAgain(file);
  }
}

function listen() {
  pane.addEventListener("click", onClick);
  pane.addEventListener("toggle", fetchLines, true);
  pane.addEventListener("input", ({ target }) => ["side", "lines"].includes(target.name) && markPicked(target.closest(".file")));
  pane.addEventListener("mousedown", (event) => {
    pressed = event.button === 0 && event.target.closest("[data-place]");
    if (pressed) event.preventDefault(); // Or the drag would select text.
  });
  pane.addEventListener("mouseup", ({ target, shiftKey }) => {
    const cell = target.closest("[data-place]") ?? target.closest("td.code")?.previousElementSibling;
    if (pressed) pick(cell ?? pressed, shiftKey);
    pressed = null;
  });
  pane.addEventListener("reset", ({ target }) => {
    if (!target.matches(".remark")) return;
    const lines = target.closest(".lines");
    closeForm(target);
    restoreFocus([lines]);
  });
  document.addEventListener("submit", holdVerdict, true);
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("input:not([type=checkbox]), textarea, select");
    if (event.key === "s" && !(isTyping || event.ctrlKey || event.metaKey || event.altKey)) markFileInView();
  });
  addEventListener("patched", followComments);
  addEventListener("hashchange", () => files.find((file) => `#${file.id}` === location.hash)?.setAttribute("open", ""));
  isWide.addEventListener("change", applyLayout);

  const watcher = new IntersectionObserver(
    (entries) => {
      entries.forEach(({ target, isIntersecting }) => (isIntersecting ? near.add(target) : near.delete(target)));
      fetchLines();
    },
    { rootMargin: "100%" },
  );
  files.forEach((file) => watcher.observe(file));
}

if (files.length) {
  const marks = new Set(allSeen().get(pane.dataset.card));
  files.filter((file) => marks.has(markOf(file))).forEach((file) => showSeen(file, true));
  countSeen();
  applyLayout();
  listen();
}
if (pane) restoreForms();

// A verdict that leads to the next card is confirmed there.
addEventListener("sent", ({ detail: { answer } }) => answer.go && answer.say && sessionStorage.setItem(SAID, answer.say));
if (sessionStorage.getItem(SAID)) say(sessionStorage.getItem(SAID));
sessionStorage.removeItem(SAID);
