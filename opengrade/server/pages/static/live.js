// Following a page marked data-live. Only what differs is changed, so the reader's place stays.
"use strict";

const REFRESH_MS = 2000;
const SET_BY_READER = new Set(["open", "autocomplete"]);

function isAlike(old, fresh) {
  const kind = (node) => [node.nodeName, node.id, node.classList?.[0]].join();
  return kind(old) === kind(fresh);
}

function patchAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (SET_BY_READER.has(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

function patchChildren(old, fresh) {
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    let match = next;
    // Text is matched only in place, or the space between elements would skip over them.
    while (match && !isAlike(match, child)) match = child.tagName ? match.nextSibling : null;
    if (!match) {
      old.insertBefore(child, next);
      continue;
    }
    next = removeUntil(next, match).nextSibling;
    patch(match, child);
  }
  removeUntil(next, null);
}

function removeUntil(node, end) {
  while (node !== end) {
    const following = node.nextSibling;
    node.remove();
    node = following;
  }
  return end;
}

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!old.tagName) {
    old.nodeValue = fresh.nodeValue;
  } else if (!old.matches("select:focus, textarea")) {
    patchAttributes(old, fresh);
    patchChildren(old, fresh);
  }
}

// Rows move as runs come in, so a link or a choice is found again by what it stands for.
function meaning(element) {
  return [element.tagName, ...["href", "name", "value"].map((n) => element.getAttribute(n))].join();
}

function update(main, fresh) {
  const focused = main.contains(document.activeElement) && meaning(document.activeElement);
  const picked = new Set([...main.querySelectorAll("input:checked")].map(meaning));
  patch(main, fresh);
  for (const input of picked.size ? main.querySelectorAll("[type=radio], [type=checkbox]") : []) {
    input.checked = picked.has(meaning(input));
  }
  if (focused && meaning(document.activeElement) !== focused) {
    const candidates = [...main.querySelectorAll("a, input, select, button")];
    candidates.find((element) => meaning(element) === focused)?.focus({ preventScroll: true });
  }
}

async function follow() {
  const main = document.querySelector("main");
  while (main.hasAttribute("data-live")) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    // A server that is restarting answers again at a later try.
    const fresh = !document.hidden && (await fetchPart(location.href, "main").catch(() => null));
    if (fresh) update(main, fresh);
  }
}

follow();
