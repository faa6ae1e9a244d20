// The list of suppressions, and the dialog that makes one.
import { empty, fill, h, table, toast } from "./dom.js";
import { counted, stamp, visible, whole } from "./format.js";
import { api, kinds, link, refresh } from "./state.js";

const PARTS = { kind: "Kind", src: "Source", dst: "Target", dst_port: "Port", domain: "Domain" };
const HINTS = { kind: "Any kind", src: "Any address or CIDR", dst: "Any address or CIDR", dst_port: "Any port", domain: "Any domain" };
const HOURS = { Never: 0, "In 1 hour": 1, "In 1 day": 24, "In 7 days": 168, "In 30 days": 720 };

const remove = (rule) => api(`suppressions/${rule.id}`, { method: "DELETE" }).then(refresh);
const add = (body) => api("suppressions", { method: "POST", body });

/** Resolves to whether one was made. */
export function askForSuppression(like) {
  const field = (label, control, wide) => h("label", { class: wide && "wide" }, label, control);
  const problem = h("p", { class: "problem wide", role: "alert" });
  const form = h(
    "form",
    { class: "fields", onsubmit: submit },
    Object.entries(PARTS).map(([name, label]) =>
      field(label, h("input", { name, value: like[name], placeholder: HINTS[name], list: name === "kind" && "kinds", spellcheck: "false", autocomplete: "off" }))),
    field("Expires", h("select", { name: "hours" }, Object.entries(HOURS).map(([text, value]) => h("option", { value }, text)))),
    field("Reason", h("input", { name: "reason", required: true, autofocus: true, placeholder: "Why this is harmless" }), true),
    h("datalist", { id: "kinds" }, [...kinds.keys()].map((value) => h("option", { value }))),
    problem,
    h("div", { class: "buttons wide" },
      h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"), h("button", { class: "primary" }, "Suppress")),
  );
  const advice = "Hides past and future alerts that match every field. Empty a field to widen the match.";
  const dialog = h("dialog", { "aria-label": "Suppress" }, h("h2", {}, "Suppress"), h("p", { class: "muted" }, advice), form);

  async function submit(event) {
    event.preventDefault();
    const { hours, ...parts } = Object.fromEntries([...new FormData(form)].filter(([, value]) => value.trim()));
    try {
      const rule = await add({ ...parts, expires: +hours ? new Date(Date.now() + hours * 3600000) : null });
      toast(`Suppressed. ${counted(rule.hits, "stored alert")} hidden.`, () => remove(rule));
      dialog.close("made");
      refresh();
    } catch (error) {
      problem.textContent = error.message;
    }
  }

  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => (dialog.remove(), resolve(dialog.returnValue === "made"))));
}

function ruleRow(rule) {
  const labels = { ...PARTS, incident: "Only incident" };
  const parts = Object.keys(labels).filter((name) => rule[name] !== null);
  async function undo() {
    await remove(rule);
    const again = Object.fromEntries([...parts, "reason", "expires"].map((name) => [name, rule[name]]));
    toast("Removed. The alerts that it hid are back.", () => add(again).then(refresh));
  }
  const verdict = rule.alert_id && h("a", { href: link("incidents", { id: rule.alert_id }) }, "A verdict");
  return [
    parts.map((name) => h("span", { class: "part" }, h("small", {}, labels[name]), h("code", {}, visible(`${rule[name]}`)))),
    visible(rule.reason),
    whole(rule.hits),
    !rule.expires ? "Never" : rule.active ? stamp(rule.expires).slice(0, 16) : h("span", { class: "tag" }, "Expired"),
    verdict || (rule.origin === "settings" ? "Settings file" : stamp(rule.created).slice(0, 10)),
    rule.origin !== "settings" && h("button", { "data-key": rule.id, onclick: undo }, "Remove"),
  ];
}

export function suppressionsView() {
  const card = h("section", { class: "card rules" });
  const create = () => askForSuppression({});
  const head = h("div", { class: "page-head" },
    h("h1", { class: "grow" }, "Suppressions"),
    h("a", { href: link("incidents", { show: "suppressed" }) }, "See what they hide"),
    h("button", { class: "primary", onclick: create }, "New suppression"));

  async function load() {
    const { items } = await api("suppressions");
    const none = empty("Nothing is suppressed", "Suppress your own scanners, backups and monitors, so that they do not bury the rest.");
    return () => fill(card, items.length ? table(["Matches", "Reason", "Hits", "Expires", "Made", ""], items.map(ruleRow), [2, 5]) : none);
  }
  return { element: h("div", { class: "page" }, head, card), load, keys: { s: create } };
}
