// Elements are built here, from text nodes alone. No string is ever parsed as markup.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export const h = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replaces an element's content if it differs, and keeps the keyboard's place by `data-key`. */
export function fill(element, ...children) {
  const draft = element.cloneNode(false);
  draft.append(...present(children));
  if (draft.isEqualNode(element)) return;
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  element.replaceChildren(...draft.childNodes);
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

export function table(headings, rows, numeric = []) {
  const cell = (tag) => (content, at) => h(tag, { class: numeric.includes(at) && "number" }, content);
  const head = h("thead", {}, h("tr", {}, headings.map(cell("th"))));
  const body = h("tbody", {}, rows.map((row) => h("tr", {}, row.map(cell("td")))));
  return h("div", { class: "scroll" }, h("table", {}, head, body));
}

export const empty = (title, ...advice) => h("div", { class: "empty" }, h("h3", {}, title), h("p", {}, advice));

export const tile = (label, value, note, tone = "") =>
  h("div", { class: `card tile ${tone}` }, h("span", {}, label), h("strong", {}, value), h("small", {}, note));

export function meter(share, kind = "") {
  const bar = svg("rect", { width: `${Math.max(0, Math.min(1, share)) * 100}%`, height: "100%", rx: 2 });
  return svg("svg", { class: `meter ${kind}`, "aria-hidden": "true" }, bar);
}

let toastTimer;
export let undoLast = null;

export function toast(message, undo = null) {
  const element = document.getElementById("toast");
  const clear = () => element.replaceChildren();
  undoLast = undo && (() => ((undoLast = null), clear(), undo()));
  element.replaceChildren(...present([h("span", {}, message), undo && h("button", { onclick: undoLast }, "Undo")]));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(clear, 8000);
}

export function copyable(text) {
  const code = h("code", {}, text);
  async function copy() {
    getSelection().selectAllChildren(code);
    // Browsers offer the clipboard over HTTPS and on loopback only.
    await navigator.clipboard?.writeText(text);
    toast(navigator.clipboard ? "Copied." : "Selected. Press Ctrl-C to copy.");
  }
  return h("div", { class: "copyable" }, code, h("button", { class: "quiet", onclick: copy }, "Copy"));
}
