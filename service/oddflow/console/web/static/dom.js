// Elements are built here, from text nodes alone. No string is ever parsed as markup.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export const h = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Changes only what differs, so that selection, scroll and focus stay. `data-key` tells siblings apart. */
export function fill(element, ...children) {
  const focused = document.activeElement;
  reconcile(element, h("div", {}, children));
  if (focused !== document.activeElement && element.contains(focused)) focused.focus({ preventScroll: true });
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function reconcile(parent, draft) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const nodes = [...draft.childNodes].map((wanted) => {
    const old = spare.get(identity(wanted))?.shift();
    return old ? makeLike(old, wanted) : wanted;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function makeLike(node, wanted) {
  if (node instanceof Text) {
    if (node.data !== wanted.data) node.data = wanted.data;
    return node;
  }
  // Whether <details> is open is the reader's choice.
  for (const name of node.getAttributeNames()) if (!wanted.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  node.onclick = wanted.onclick;
  reconcile(node, wanted);
  return node;
}
