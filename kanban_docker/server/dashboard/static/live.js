// Keeps an open page current. The server renders everything; this asks again, and patches in the difference.
"use strict";

const main = document.querySelector("main");
const LONGEST_LOG = 1_000_000;
const READERS_OWN = ["open", "aria-busy"];

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const idOf = (node) => node.getAttribute?.("id") ?? null;

// Nodes are changed in place, so that focus, scrolling and half-written text survive.
function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep") || old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (READERS_OWN.includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const unclaimed = [...old.childNodes];
  const wanted = [...fresh.childNodes].map((child) => {
    const index = unclaimed.findIndex((node) => node.nodeName === child.nodeName && idOf(node) === idOf(child));
    if (index < 0) return child;
    const [kept] = unclaimed.splice(index, 1);
    patch(kept, child);
    return kept;
  });
  unclaimed.forEach((node) => node.remove());
  const focused = document.activeElement;
  wanted.forEach((node, index) => {
    if (old.childNodes[index] !== node) old.insertBefore(node, old.childNodes[index] ?? null);
  });
  if (document.activeElement !== focused && focused.isConnected) focused.focus({ preventScroll: true });
}

// Calls `step` again and again. A hidden tab lets go, since a browser allows a host only six connections.
function repeat(step) {
  let current;
  async function start() {
    current?.abort();
    const { signal } = (current = new AbortController());
    while (!signal.aborted && !document.hidden) {
      try {
        await step(signal);
        document.getElementById("offline").hidden = true;
      } catch {
        if (signal.aborted) return;
        document.getElementById("offline").hidden = false;
        await sleep(1000);
      }
    }
  }
  document.addEventListener("visibilitychange", start);
  start();
  return start;
}

async function refreshPage(signal) {
  const headers = { Accept: "text/html", "X-After": main.dataset.version };
  const reply = await ask(main.dataset.refresh || location.href, { headers, signal });
  if ([401, 404].includes(reply.status)) location.reload();
  if (!reply.ok) throw new Error(reply.statusText);
  patch(main, new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main"));
  followLog();
  // A busy board must not keep the dispatcher rendering: the dearer the page, the longer the rest.
  await sleep(Math.max(60, 4 * Number(reply.headers.get("X-Milliseconds"))));
}

function followLog() {
  const log = document.getElementById("log");
  if (!log || log.isFollowed) return;
  log.isFollowed = true;
  let place = { size: -1, after: 0 };
  repeat(async (signal) => {
    const reply = await ask(`${log.dataset.source}?size=${place.size}&after=${place.after}`, { signal });
    if (!reply.ok) throw new Error(reply.statusText);
    place = await reply.json();
    const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
    if (place.is_cut) log.append("\n[Earlier output is left out here. The download has it.]\n");
    if (place.text) log.append(place.text);
    while (log.textContent.length > LONGEST_LOG) log.firstChild.remove();
    if (isAtEnd) log.scrollTop = log.scrollHeight;
    await sleep(60);
  });
}

if (main.dataset.version) {
  const restart = repeat(refreshPage);
  addEventListener("moved", () => {
    main.dataset.version = "none";
    restart();
  });
  followLog();
}
