// What a suppression matches, and the dialog that makes one.
import { api, kinds } from "./api.js";
import { h } from "./dom.js";
import { counted, visible } from "./format.js";
import { refresh } from "./state.js";
import { toast } from "./toast.js";

const FIELDS = { kind: "Kind", src: "Source", dst: "Target", dst_port: "Port", domain: "Domain" };
export const PARTS = { ...FIELDS, incident: "Only incident" };
const HINTS = { kind: "Any kind", src: "Any address or CIDR", dst: "Any address or CIDR", dst_port: "Any port", domain: "Any domain" };
export const HOURS = { Never: 0, "In 1 hour": 1, "In 1 day": 24, "In 7 days": 168, "In 30 days": 720 };

export const addRule = (body) => api("suppressions", { method: "POST", body });
export const removeRule = (rule) => api(`suppressions/${rule.id}`, { method: "DELETE", query: { report: true } });

export const ruleParts = (rule) =>
  Object.entries(PARTS).filter(([name]) => rule[name] !== null).map(([name, label]) =>
    h("span", { class: "part" }, h("small", {}, label), h("code", {}, visible(`${rule[name]}`))));

export const field = (label, control, wide) => h("label", { class: wide && "wide" }, label, control);
export const expiry = (hours) => (+hours ? new Date(Date.now() + hours * 3600000) : null);

/** `send` gets the fields that are filled in. Resolves to whether it was sent and taken. */
export function askInDialog(action, advice, fields, send) {
  const problem = h("p", { class: "problem wide", role: "alert" });
  const confirm = h("button", { class: "primary", "data-once": true }, action);
  const cancel = h("button", { type: "button", "data-once": true, onclick: () => dialog.close() }, "Cancel");
  const form = h("form", { class: "fields", onsubmit: submit }, fields, problem, h("div", { class: "buttons wide" }, cancel, confirm));
  const dialog = h("dialog", { "aria-label": action }, h("h2", {}, action), h("p", { class: "muted" }, advice), form);

  async function submit(event) {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await send(Object.fromEntries([...new FormData(form)].filter(([, value]) => value.trim())));
      dialog.close("made");
      refresh();
    } catch (error) {
      problem.textContent = error.message;
      confirm.disabled = false;
    }
  }

  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => (dialog.remove(), resolve(dialog.returnValue === "made"))));
}

/** Resolves to whether one was made. */
export function askForSuppression(like) {
  const fields = [
    Object.entries(FIELDS).map(([name, label]) =>
      field(label, h("input", { name, value: like[name], placeholder: HINTS[name], list: name === "kind" && "kinds", spellcheck: "false", autocomplete: "off" }))),
    field("Expires", h("select", { name: "hours" }, Object.entries(HOURS).map(([text, value]) => h("option", { value }, text)))),
    field("Reason", h("input", { name: "reason", required: true, autofocus: true, placeholder: "Why this is harmless" }), true),
    h("datalist", { id: "kinds" }, [...kinds.keys()].map((value) => h("option", { value }))),
  ];
  const advice = "Hides past and future alerts that match every field. Empty a field to widen the match.";
  return askInDialog("Suppress", advice, fields, async ({ hours, ...parts }) => {
    const rule = await addRule({ ...parts, expires: expiry(hours) });
    toast(`Suppressed. ${counted(rule.hits, "stored alert")} hidden.`, () => removeRule(rule).then(refresh));
  });
}
