// A card's log, which the change feed adds to. It stays at its end unless the reader has scrolled away.
"use strict";

const LONGEST_LOG = 1_000_000;
let followed = null;

// What the feed must know to send the rest of this page's log.
function logPosition() {
  const element = document.getElementById("log");
  if (!element) return {};
  if (followed?.element !== element) {
    const log = (followed = { element, size: -1, after: 0, length: 0, isAtEnd: true, top: 0 });
    element.addEventListener("scroll", () => noteScrolling(log));
  }
  return { log: element.dataset.card, size: followed.size, after: followed.after };
}

function noteScrolling(log) {
  const { scrollHeight, scrollTop, clientHeight } = log.element;
  if (!clientHeight || scrollTop === log.top) return;
  Object.assign(log, { top: scrollTop, isAtEnd: scrollHeight - scrollTop - clientHeight < 40 });
}

function restoreScrolling(log) {
  log.element.scrollTop = log.isAtEnd ? log.element.scrollHeight : log.top;
  log.top = log.element.scrollTop;
}

function cutMark() {
  const textContent = "Output is left out here. The download has all that is kept.\n";
  return Object.assign(document.createElement("span"), { className: "cut", textContent });
}

function appendToLog(news) {
  const log = Object.assign(followed, { size: news.size, after: news.after });
  const { element } = log;
  noteScrolling(log);
  if (news.is_cut) element.append(cutMark());
  if (news.text) element.append(news.text);
  log.length += news.text.length;
  if (log.length > LONGEST_LOG) {
    const height = element.scrollHeight;
    while (log.length > LONGEST_LOG || element.firstChild.className === "cut") {
      log.length -= element.firstChild.length ?? 0; // A mark has none.
      element.firstChild.remove();
    }
    element.prepend(cutMark());
    log.top -= height - element.scrollHeight;
  }
  restoreScrolling(log);
}

// A patch may move the element, which scrolls it to the top.
addEventListener("patched", () => followed && !followed.element.scrollTop && restoreScrolling(followed));
