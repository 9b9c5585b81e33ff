// A form marked data-submit is a filter: it applies itself, and always matches the page.
"use strict";

const FILTERS = "form[data-submit]";
const KEY_MS = 150;
let lastKeyAt = -Infinity;
let waiting = null; // a filter that was changed with the keys, and is not applied yet

function apply(form) {
  waiting = null;
  const query = new URLSearchParams(new FormData(form));
  // HTML and forms change line ends, so a value that has any comes percent-encoded too.
  for (const field of form.querySelectorAll("input[data-exact], option[data-exact]:checked")) {
    query.set((field.closest("select") ?? field).name, decodeURIComponent(field.dataset.exact));
  }
  const url = new URL(form.getAttribute("action") ?? "", location.href);
  url.search = query;
  location.assign(url);
}

document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter") {
    lastKeyAt = performance.now();
  } else if (waiting?.contains(event.target)) {
    event.preventDefault();
    apply(waiting);
  } else {
    lastKeyAt = -Infinity;
  }
});

document.addEventListener("change", (event) => {
  const form = event.target.closest(FILTERS);
  if (!form) return;
  // Arrow keys change a closed list at every step. Wait for Enter, or for the focus to leave.
  if (event.target.matches("select") && performance.now() - lastKeyAt < KEY_MS) waiting = form;
  else apply(form);
});

document.addEventListener("focusout", (event) => {
  if (waiting && !waiting.contains(event.relatedTarget)) apply(waiting);
});

// After Back, a browser would show the page as it was left, with the choice that led away from it.
addEventListener("pageshow", (event) => event.persisted && location.reload());
for (const form of document.querySelectorAll(`${FILTERS}, form[role=search]`)) {
  for (const field of form.elements) field.autocomplete = "off";
}
