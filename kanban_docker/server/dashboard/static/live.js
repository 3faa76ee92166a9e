// Keeps an open page current. The server renders everything: when its change feed has news, this fetches the page
// again and patches in the difference.
//
// An element with `data-keep` is left as it is. After each patch, `patched` is dispatched on the window.
"use strict";

const main = document.querySelector("main");
const offline = document.getElementById("offline"); // Only a signed-in page has it.
const READERS_OWN = ["open", "aria-busy", "tabindex"];
const AGES_LAST = 9000; // Pages show ages, which change although the board does not.

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

function mayChange(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) return true;
  if (old.hasAttribute("data-keep") || old.isEqualNode(fresh)) return false;
  if (!old.matches("input, textarea, select") || old.name !== fresh.name) return true;
  const isReaders = old === document.activeElement || isEdited(old);
  return !isReaders || (old.value === fresh.value && old.checked === fresh.checked);
}

function withAncestors(element) {
  return element ? [element, ...withAncestors(element.parentElement)] : [];
}

// If the focused control has gone, the keyboard goes on from what held it. A second Enter must not press a new button.
function restoreFocus(chain) {
  const nearest = chain.find((element) => element.isConnected);
  if (nearest === document.activeElement) return;
  if (nearest.tabIndex < 0) nearest.tabIndex = -1;
  nearest.focus({ preventScroll: true });
}

// Nodes are changed in place, so that focus, scrolling and half-written text survive.
function patch(old, fresh) {
  const focused = withAncestors(document.activeElement);
  const drafts = draftsIn(old);
  Idiomorph.morph(old, fresh, {
    callbacks: {
      beforeNodeMorphed: mayChange,
      beforeAttributeUpdated: (name, element) => !(READERS_OWN.includes(name) && element.hasChildNodes()),
    },
  });
  restoreFocus(focused);
  drafts.forEach((draft) => rescueIfGone(draft, draft.field === focused[0]));
  dispatchEvent(new Event("patched"));
}

async function fetchSignedIn(address, options) {
  const reply = await ask(address, options);
  if ([401, 404].includes(reply.status)) location.reload();
  if (!reply.ok) throw new Error(reply.statusText);
  return reply;
}

let version = main.dataset.version ?? "";
let refreshedAt = Date.now();

async function refreshPage(signal) {
  const headers = { Accept: "text/html", "X-After": version };
  const reply = await fetchSignedIn(main.dataset.refresh || location.href, { headers, signal });
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  document.title = page.title;
  patch(main, page.querySelector("main"));
  [version, refreshedAt] = [main.dataset.version, Date.now()];
  // A busy board must not keep the dispatcher rendering: the dearer the page, the longer the rest.
  await sleep(4 * Number(reply.headers.get("X-Milliseconds")));
}

async function awaitNews(signal) {
  const reply = await fetchSignedIn(`/changes?${new URLSearchParams({ version, ...logPosition() })}`, { signal });
  const news = await reply.json();
  if (news.log) appendToLog(news.log);
  if (news.version !== version) refreshedAt = 0;
  version = news.version;
}

// A hidden tab lets go of the feed, since a browser allows a host only six connections.
let following;
async function follow() {
  following?.abort();
  const { signal } = (following = new AbortController());
  while (!signal.aborted && !document.hidden) {
    try {
      const isDue = main.dataset.version && Date.now() - refreshedAt > AGES_LAST;
      await (isDue ? refreshPage(signal) : awaitNews(signal));
      offline.hidden = true;
    } catch {
      if (signal.aborted) return;
      offline.hidden = false;
      version = ""; // So that the feed answers as soon as it is back.
      await sleep(1000);
    }
  }
}

// Shows another view of this page in place, as when a filter changes.
function showInPlace(address) {
  history.replaceState(null, "", address);
  refreshedAt = 0;
  follow();
}

if (offline) {
  document.addEventListener("visibilitychange", follow);
  follow();
}
