// An incident's verdict. No button undoes itself, and a click leaves the incident open: twice is the same as once.
import { alertPath, api, slowQuestion } from "./api.js";
import { incidentBlocks } from "./blocks.js";
import { fill, h } from "./dom.js";
import { counted, title, visible } from "./format.js";
import { askForSuppression, ruleParts } from "./rules.js";
import { link, refresh } from "./state.js";
import { toast } from "./toast.js";

export const VERDICTS = {
  acknowledged: { action: "Acknowledge", state: "Acknowledged", key: "a", hint: "Seen, and being looked into" },
  resolved: { action: "Resolve", state: "Resolved", key: "r", hint: "It was real, and is dealt with" },
  false: { action: "Mark false", state: "Marked false", key: "f", hint: "Harmless: quiet this behaviour of this host, and learn it" },
};

export const sendVerdict = (id, verdict) => api(`${alertPath(id)}/verdict`, { method: "PUT", body: { verdict } });

function ruleLine(alert, rule) {
  const others = h("a", { href: link("incidents", { rule: rule.id }) }, counted(rule.hits - 1, "other alert"));
  return h("p", { "data-key": "rule" },
    rule.alert_id === alert.id ? "Its rule " : "Suppressed by rule ",
    h("a", { href: link("suppressions", { id: rule.id }) }, `#${rule.id}`), ` (${visible(rule.reason)}): `, ruleParts(rule),
    rule.hits > 1 && [" It has hidden ", others, "."]);
}

/** `moveOnFrom` is called once a key has dismissed an incident. */
export function triageBar(moveOnFrom) {
  const element = h("div", { class: "triage" });
  const [askRule, blocksOf] = [slowQuestion(), incidentBlocks()];
  let alert = null;
  let isSending = false;

  async function judge(verdict, { byKey = false } = {}) {
    const before = alert;
    if (!before || isSending || verdict === before.verdict) return;
    isSending = true;
    const judged = await sendVerdict(before.id, verdict).finally(() => (isSending = false));
    const said = `${verdict ? VERDICTS[verdict].state : "Verdict taken back"}: ${title(before.kind)}.`;
    const hidden = judged.also_hidden ? `It hides ${counted(judged.also_hidden, "other alert")} too` : "It hides no other alert";
    const more = verdict === "false" && judged.suppressed_by ? ` ${hidden}, and will hide any that match its rule.` : "";
    toast(said + more, () => sendVerdict(before.id, before.verdict).then(refresh));
    if (alert?.id === before.id) show(judged);
    if (byKey && verdict !== "acknowledged") moveOnFrom(before.id);
    refresh();
  }

  async function suppress({ byKey = false } = {}) {
    const before = alert;
    if (!before) return;
    const isMade = await askForSuppression({ ...before, src: before.src_network ?? before.src, dst: before.dst ?? before.network });
    if (isMade && byKey) moveOnFrom(before.id);
  }

  function show(next) {
    alert = next;
    if (!alert) return;
    const { verdict, suppressed_by: number } = alert;
    const rule = number && askRule(number, () => api(`suppressions/${number}`), 10000).value;
    const button = (text, key, attributes) => h("button", { "data-key": key, ...attributes }, text, h("kbd", { "aria-hidden": "true" }, key));
    const blocks = blocksOf(alert);
    fill(
      element,
      h("div", { class: "buttons" },
        Object.entries(VERDICTS).map(([word, { action, key, hint }]) =>
          button(action, key, { title: hint, "data-once": true, "aria-pressed": String(verdict === word), onclick: () => judge(word) })),
        button("Suppress…", "s", { "data-once": true, onclick: () => suppress() }),
        blocks.button),
      verdict && h("p", { "data-key": "verdict" }, h("strong", {}, `${VERDICTS[verdict].state}.`), " ",
        h("button", { class: "plain", "data-once": true, onclick: () => judge(null) }, "Take back")),
      rule && ruleLine(alert, rule),
      blocks.lines,
    );
  }

  const verdictKeys = Object.entries(VERDICTS).map(([word, { key }]) => [key, () => judge(word, { byKey: true })]);
  return { element, show, keys: { ...Object.fromEntries(verdictKeys), s: () => suppress({ byKey: true }), t: () => judge(null) } };
}
