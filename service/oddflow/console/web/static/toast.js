// What the last action did, and the way to undo it.
import { fill, h } from "./dom.js";

const SHOWN_MS = 8000;
const element = document.getElementById("toast");
let timer;
let lastUndo = null;

export function undoLast() {
  const undo = lastUndo;
  lastUndo = null;
  fill(element);
  return undo?.();
}

/** A message without an undo leaves the last one to its key. */
export function toast(message, undo = null) {
  lastUndo = undo ?? lastUndo;
  fill(element, h("span", {}, message), undo && h("button", { "data-once": true, onclick: undoLast }, "Undo"));
  clearTimeout(timer);
  timer = setTimeout(() => fill(element), SHOWN_MS);
}

export const forgetUndo = () => (lastUndo = null);
