// Forms, filters and keys.
"use strict";

const toast = document.getElementById("toast");
let toastTimer;

function say(text, isError, link) {
  Object.assign(toast, { textContent: text, className: isError ? "error" : "", hidden: false });
  if (link) toast.append(" ", Object.assign(document.createElement("a"), { href: link, textContent: "Open it" }));
  clearTimeout(toastTimer);
  if (!isError) toastTimer = setTimeout(() => (toast.hidden = true), 4000);
}

// A form with `data-changes-only` leaves out what the reader did not touch, so as not to undo someone else's edit.
function valuesOf(form) {
  const isWanted = ([name]) => !form.hasAttribute("data-changes-only") || isEdited(form.elements[name]);
  return JSON.stringify(Object.fromEntries([...new FormData(form)].filter(isWanted)));
}

async function post(address, body) {
  let reply;
  try {
    reply = await ask(address, { method: "POST", headers: { "Content-Type": "application/json" }, body });
    return await reply.json();
  } catch {
    const cause = reply?.ok === false ? `The server answered with status ${reply.status}.` : "No answer came.";
    return { error: `${cause} Check that the dispatcher is running, and whether this was done, before you try again.` };
  }
}

// Sends a form, and on success empties it and dispatches `sent` on the window. A button whose action has no use for
// the form's text has `data-keep-text`.
async function send(form, button) {
  if (form.hasAttribute("aria-busy")) return;
  form.setAttribute("aria-busy", "true");
  if (form.elements.key) storeDraft(form.elements.key); // Or a reload would make the same draft a second card.
  const [body, drafts] = [valuesOf(form), draftsIn(form)];
  const answer = await post(button?.getAttribute("formaction") ?? form.getAttribute("action"), body);
  form.removeAttribute("aria-busy");
  const isWrittenOn = drafts.some(({ field, text }) => field.value !== text);
  if (answer.error || button?.hasAttribute("data-keep-text") || isWrittenOn) {
    drafts.forEach((draft) => rescueIfGone(draft));
  } else {
    forgetDrafts(form);
    if (!answer.go) form.reset();
    form.closest("details:not(.panel)")?.removeAttribute("open");
  }
  if (answer.key) form.elements.key.value = answer.key;
  if (answer.error) return say(answer.error, true, answer.see);
  if ("session" in answer) keepSession(answer.session);
  dispatchEvent(new CustomEvent("sent", { detail: { form, button, answer } }));
  if (answer.say) say(answer.say);
  if (answer.go) location.assign(answer.go);
}

function applyFilters(form) {
  const chosen = new URLSearchParams([...new FormData(form)].filter(([, value]) => value)).toString();
  showInPlace(chosen ? `/?${chosen}` : "/");
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method === "post") send(form, event.submitter);
  else if (form.id === "filters") applyFilters(form);
  else return; // Any other form leads to a page.
  event.preventDefault();
});

let typingTimer;
document.getElementById("filters")?.addEventListener("input", (event) => {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(applyFilters, 150, event.currentTarget);
});

// Land appears where Approve was, sooner than the second half of a double click.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.matches("button")) event.preventDefault();
});

// A link that lengthens a list does so where the reader is, and the keyboard goes on from the last card before it.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-in-place]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  link.parentElement.querySelector(".tile:last-child")?.focus({ preventScroll: true });
  showInPlace(link.href);
});

function centreGraph() {
  const [graph, card] = ["#graph", "[data-in-view]"].map((selector) => document.querySelector(selector));
  if (!card) return;
  const [frame, box] = [graph, card].map((element) => element.getBoundingClientRect());
  graph.scrollBy(box.x - frame.x - (frame.width - box.width) / 2, box.y - frame.y - (frame.height - box.height) / 2);
}
centreGraph();

toast.addEventListener("click", () => (toast.hidden = true));

function focusTile(step) {
  const tiles = [...document.querySelectorAll(".tile")];
  const here = tiles.indexOf(document.activeElement);
  tiles.at((here < 0 ? Math.min(step, 0) : here + step) % tiles.length)?.focus();
}

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input, textarea, select");
  const hasCommandKey = event.ctrlKey || event.metaKey;
  if (event.key === "Escape") {
    toast.hidden = true;
    if (event.target.type === "search") {
      event.target.value = "";
      applyFilters(event.target.form);
    }
    if (isTyping) event.target.blur();
  } else if (isTyping) {
    const { form } = event.target;
    if (event.key === "Enter" && hasCommandKey && form) {
      const buttons = [...form.querySelectorAll("button")].filter((button) => button.type === "submit");
      if (buttons.length === 1) form.requestSubmit(buttons[0]);
    }
  } else if (!hasCommandKey && !event.altKey) {
    const target = document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`);
    if (target) event.preventDefault();
    if (target?.href) target.click();
    else target?.focus();
    if (event.key === "j" || event.key === "k") focusTile(event.key === "j" ? 1 : -1);
  }
});

function signIn() {
  const form = document.getElementById("sign-in");
  if (!form || !location.hash) return;
  form.elements.secret.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  send(form);
}
addEventListener("hashchange", signIn);
signIn();
