// What the pages need beyond links and forms: keys, local time, and a waterfall's spans.
"use strict";

const TYPING = "input, select, textarea";
const localTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    time.title = time.dateTime;
    time.textContent = localTime.format(new Date(time.dateTime));
  }
}

async function fetchPart(url, selector) {
  const reply = await fetch(url);
  if (!reply.ok) throw new Error(reply.statusText);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  showLocalTimes(page);
  return page.querySelector(selector);
}

async function showSpan(link) {
  const spans = link.parentElement;
  spans.querySelector("[aria-current]")?.removeAttribute("aria-current");
  link.setAttribute("aria-current", "true");
  const part = await fetchPart(link.href, "#span");
  if (!link.hasAttribute("aria-current")) return;
  document.getElementById("span").replaceWith(part);
  history.replaceState(null, "", link.href.split("#")[0]);
  part.scrollIntoView({ block: "nearest" });
}

document.addEventListener("click", (event) => {
  for (const popover of document.querySelectorAll(".popover[open]")) {
    popover.open = popover.contains(event.target);
  }
  if (event.target.closest("[data-back]")) history.back();
  const link = event.target.closest("[data-spans] a");
  if (link && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    showSpan(link).catch(() => location.assign(link.href));
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") document.querySelector(".popover[open]")?.removeAttribute("open");
  // A key held down would label item after item, unread.
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches(TYPING)) return;
  document.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`)?.click();
});

showLocalTimes(document);
