// Forms, filters and keys.
"use strict";

const toast = document.getElementById("toast");
let toastTimer;

function say(text, isError) {
  Object.assign(toast, { textContent: text, className: isError ? "error" : "", hidden: false });
  clearTimeout(toastTimer);
  if (!isError) toastTimer = setTimeout(() => (toast.hidden = true), 4000);
}

async function send(form, address) {
  if (form.hasAttribute("aria-busy")) return;
  form.setAttribute("aria-busy", "true");
  try {
    const body = JSON.stringify(Object.fromEntries(new FormData(form)));
    const reply = await ask(address, { method: "POST", headers: { "Content-Type": "application/json" }, body });
    const answer = await reply.json();
    if (answer.error) return say(answer.error, true);
    if ("session" in answer) keepSession(answer.session);
    if (answer.go) return location.assign(answer.go);
    form.reset();
    form.closest("details")?.removeAttribute("open");
    say(answer.say);
  } catch {
    say("The dispatcher did not answer. Check that it is running, and look at the card before you try again.", true);
  } finally {
    form.removeAttribute("aria-busy");
  }
}

function applyFilters(form) {
  const chosen = new URLSearchParams([...new FormData(form)].filter(([, value]) => value)).toString();
  history.replaceState(null, "", chosen ? `/?${chosen}` : "/");
  dispatchEvent(new Event("moved"));
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method === "post") send(form, event.submitter?.getAttribute("formaction") ?? form.action);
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
    if (isTyping) event.target.blur();
  } else if (isTyping) {
    const { form } = event.target;
    if (event.key === "Enter" && hasCommandKey && form.querySelectorAll("button").length === 1) form.requestSubmit();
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
  send(form, form.action);
}
addEventListener("hashchange", signIn);
signIn();
