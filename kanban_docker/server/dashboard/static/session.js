// Keeps this browser's session. It is stored for this origin alone, where a cookie would go to every port of the host.
"use strict";

const STORAGE_KEY = document.documentElement.dataset.storageKey;
const SESSION_HEADER = "X-Kanban-Session";

function keepSession(secret) {
  if (secret) return localStorage.setItem(STORAGE_KEY, secret);
  localStorage.removeItem(STORAGE_KEY);
  sessionStorage.clear(); // It holds drafts.
}

function ask(address, options) {
  const headers = { ...options.headers, [SESSION_HEADER]: localStorage.getItem(STORAGE_KEY) ?? "" };
  // Through the cache, a request that is waiting would hold up every other for the same address, in any tab.
  return fetch(address, { ...options, headers, cache: "no-store" });
}

// A navigation cannot carry the header, so it got the sign-in page. Put the page that was asked for in its place.
// The request blocks on purpose: the document is then whole when it finishes loading, so the browser restores
// scrolling and focus as for any page, and the scripts that follow need not wait.
function openRequestedPage(secret) {
  const request = new XMLHttpRequest();
  request.open("GET", location.href, false);
  request.setRequestHeader(SESSION_HEADER, secret);
  request.setRequestHeader("Accept", "text/html");
  request.setRequestHeader("X-Navigation", "1");
  try {
    request.send();
  } catch {
    return location.reload(); // The server has just gone, which the browser's own error page says best.
  }
  const page = new DOMParser().parseFromString(request.responseText, "text/html");
  page.querySelector("noscript")?.remove();
  document.title = page.title;
  document.body.replaceWith(page.body);
  const download = document.getElementById("download");
  if (download) location.replace(download.href);
}

const pending = document.querySelector("[data-pending]");
if (pending && localStorage.getItem(STORAGE_KEY)) openRequestedPage(localStorage.getItem(STORAGE_KEY));
if (!pending && localStorage.getItem(STORAGE_KEY)) document.getElementById("signed-in")?.removeAttribute("hidden");
document.querySelector("[data-pending]")?.removeAttribute("data-pending");
