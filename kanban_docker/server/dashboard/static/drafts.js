// Keeps what the reader has typed and not yet sent: across a reload, and when its form leaves the page.
"use strict";

const DRAFT_FIELDS = "form[method=post] :is(textarea, input:not([type]))";
const STORED_FIELDS = `${DRAFT_FIELDS}, form[method=post] :is(select, [type=number], [name=key])`;

function isEdited(field) {
  if (field.options) {
    const offered = [...field.options].findIndex((option) => option.defaultSelected);
    return field.selectedIndex !== Math.max(offered, 0);
  }
  return field.value !== field.defaultValue || field.checked !== field.defaultChecked;
}

function draftsIn(place) {
  return [...place.querySelectorAll(DRAFT_FIELDS)]
    .filter((field) => isEdited(field) && field.value.trim())
    .map((field) => ({ field, form: field.form, text: field.value, key: draftKey(field) }));
}

// Only a form with an id can be found again after a reload.
function draftKey(field) {
  const id = field.form.getAttribute("id");
  return id && `${STORAGE_KEY} ${location.pathname} ${id} ${field.name}`;
}

// If a draft's field has gone, shows its text in a box of its own, from which it can be sent as a comment.
function rescueIfGone({ field, form, text, key }, hadFocus) {
  if (field.isConnected || form.hasAttribute("aria-busy")) return; // `send` looks again when it has its reply.
  sessionStorage.removeItem(key);
  const rescued = document.getElementById("unsent").content.firstElementChild.cloneNode(true);
  rescued.action = `${form.getAttribute("action").match(/^\/cards\/[^/]+/)}/comment`;
  rescued.elements.text.value = text;
  rescued.addEventListener("reset", () => rescued.remove());
  document.getElementById("rescued").append(rescued);
  if (hadFocus) rescued.elements.text.focus(); // Or the rest of the sentence would be taken for shortcuts.
}

function storeDraft(field) {
  const key = draftKey(field);
  if (!key) return;
  sessionStorage.removeItem(key);
  try {
    if (isEdited(field) || field.type === "hidden") sessionStorage.setItem(key, field.value);
  } catch {
    // It is too long to store, and stays in its field.
  }
}

function forgetDrafts(form) {
  for (const field of form.querySelectorAll(STORED_FIELDS)) sessionStorage.removeItem(draftKey(field));
}

document.addEventListener("input", ({ target }) => target.matches(STORED_FIELDS) && storeDraft(target));
document.addEventListener("reset", ({ target }) => forgetDrafts(target));
document.addEventListener("click", ({ target }) => target.matches("a.cancel") && forgetDrafts(target.closest("form")));

for (const field of document.querySelectorAll(STORED_FIELDS)) {
  const text = sessionStorage.getItem(draftKey(field));
  if (text === null) continue;
  field.value = text;
  field.closest("details")?.setAttribute("open", "");
}
