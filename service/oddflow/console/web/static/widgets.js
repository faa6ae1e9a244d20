// Small parts that every view uses.
import { h, svg } from "./dom.js";
import { counted } from "./format.js";
import { toast } from "./toast.js";

/** `keys` name the rows. On a phone, the rows of a table with `stacks` become labelled blocks. */
export function table(headings, rows, { numeric = [], keys = [], stacks = false } = {}) {
  const kind = (at) => numeric.includes(at) && "number";
  const head = h("tr", {}, headings.map((heading, at) => h("th", { class: kind(at) }, heading)));
  const cell = (content, at) => h("td", { class: kind(at), "data-label": stacks && headings[at] }, content);
  const body = rows.map((row, at) => h("tr", { "data-key": keys[at] }, row.map(cell)));
  return h("div", { class: stacks ? "scroll stacks" : "scroll" }, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

/** Draws the first few items, and the rest behind a fold. */
export function folded(items, few, noun, draw) {
  const rest = items.slice(few);
  const more = h("details", { class: "fold" }, h("summary", {}, counted(rest.length, `more ${noun}`)), draw(rest));
  return [draw(items.slice(0, few)), rest.length > 0 && more];
}

export function card(heading, advice, ...content) {
  const head = h("div", { class: "card-head" }, h("h2", {}, heading), advice && h("p", { class: "muted" }, advice));
  return h("section", { class: "card", "aria-label": heading, "data-key": heading }, head, content);
}

export const empty = (title, ...advice) => h("div", { class: "empty" }, h("h3", {}, title), h("p", {}, advice));
export const none = (words) => h("p", { class: "none muted" }, words);
export const muted = (...content) => h("span", { class: "muted" }, content);
export const tag = (text, tone = "") => h("span", { class: `tag ${tone}` }, text);
export const badge = (severity) => h("span", { class: `badge ${severity}` }, severity);

/** In place of what the server has not given: `problem` is why, and without one it is still on its way. */
export function missing(problem) {
  if (!problem) return empty("Loading…");
  const titles = { 401: "Not signed in", 404: "Not found", 409: "History is off", 422: "That is not valid" };
  const words = problem.message.split("`").map((part, at) => (at % 2 ? h("code", {}, part) : part));
  return empty(titles[problem.status] ?? "No answer", words);
}

export const tile = (label, value, note, tone = "") =>
  h("div", { class: `card tile ${tone}` }, h("span", {}, label), h("strong", {}, value), h("small", {}, note));

export function meter(share, kind = "") {
  const bar = svg("rect", { width: `${Math.max(0, Math.min(1, share || 0)) * 100}%`, height: "100%", rx: 2 });
  return svg("svg", { class: `meter ${kind}`, "aria-hidden": "true" }, bar);
}

export function switches(label, names, current, choose) {
  const button = (name) =>
    h("button", { type: "button", "aria-pressed": String(name === current), "data-key": name, onclick: () => choose(name) }, name);
  return h("div", { class: "switches", role: "group", "aria-label": label }, names.map(button));
}

export const options = (labels) => Object.entries(labels).map(([value, text]) => h("option", { value }, text));

export function copyable(text) {
  async function copy(event) {
    getSelection().selectAllChildren(event.target.previousSibling);
    // Browsers offer the clipboard over HTTPS and on loopback only.
    await navigator.clipboard?.writeText(text);
    toast(navigator.clipboard ? "Copied." : "Selected. Press Ctrl-C to copy.");
  }
  return h("div", { class: "copyable" }, h("code", {}, text), h("button", { class: "quiet", onclick: copy }, "Copy"));
}
