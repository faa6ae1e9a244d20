// The list of suppressions.
import { api, refusal } from "./api.js";
import { blocksCard } from "./blocks.js";
import { fill, h } from "./dom.js";
import { counted, stamp, visible, whole } from "./format.js";
import { PARTS, addRule, askForSuppression, removeRule, ruleParts } from "./rules.js";
import { link, refresh } from "./state.js";
import { forgetUndo, toast } from "./toast.js";
import { sendVerdict } from "./triage.js";
import { empty, table, tag } from "./widgets.js";

async function remove(rule) {
  const { back, still_hidden, verdict_taken_back } = await removeRule(rule);
  const sameRule = Object.fromEntries([...Object.keys(PARTS), "reason", "expires"].map((name) => [name, rule[name]]));
  const restore = () => (verdict_taken_back ? sendVerdict(rule.alert_id, "false") : addRule(sameRule)).then(refresh);
  const words = [
    verdict_taken_back ? "Removed, and its verdict taken back." : "Removed.",
    `${counted(back, "alert")} ${back === 1 ? "is" : "are"} back.`,
    still_hidden > 0 && `Other rules still hide ${whole(still_hidden)}.`,
  ];
  forgetUndo();
  toast(words.filter(Boolean).join(" "), rule.active || verdict_taken_back ? restore : null);
  refresh();
}

function ruleRow(rule) {
  const verdict = rule.alert_id && h("a", { href: link("incidents", { id: rule.alert_id }) }, "A verdict");
  return [
    `#${rule.id}`,
    ruleParts(rule),
    visible(rule.reason),
    rule.hits && h("a", { href: link("incidents", { rule: rule.id }) }, whole(rule.hits)),
    !rule.expires ? "Never" : rule.active ? stamp(rule.expires).slice(0, 16) : tag("Expired"),
    verdict || (rule.origin === "settings" ? "Settings file" : stamp(rule.created).slice(0, 10)),
    rule.origin !== "settings" && h("button", { "data-once": true, onclick: () => remove(rule) }, "Remove"),
  ];
}

export function suppressionsView() {
  const card = h("section", { class: "card rules" });
  const blocked = h("div");
  const create = () => askForSuppression({});
  const head = h("div", { class: "page-head" },
    h("h1", { class: "grow" }, "Suppressions"),
    h("a", { href: link("incidents", { show: "suppressed" }) }, "See what they hide"),
    h("button", { class: "primary", "data-once": true, onclick: create }, "New suppression"));

  async function load({ id }) {
    const [{ items }, blocks] = await Promise.all([api("suppressions"), api("blocks").catch(refusal)]);
    const asked = items.filter((rule) => `${rule.id}` === id);
    const rules = asked.length ? asked : items;
    const headings = ["Rule", "Matches", "Reason", "Hits", "Expires", "Made", ""];
    const drawRules = () => fill(
      card,
      rules.length
        ? table(headings, rules.map(ruleRow), { numeric: [3, 6], keys: rules.map((rule) => rule.id), stacks: true })
        : empty("Nothing is suppressed", "Suppress your own scanners, backups and monitors, so that they do not bury the rest."),
      rules.length < items.length && h("a", { class: "list-foot", href: link("suppressions") }, `Show all ${whole(items.length)}`),
    );
    return () => (drawRules(), fill(blocked, blocksCard(blocks.items ?? [])));
  }
  return { element: h("div", { class: "page" }, head, card, blocked), load, keys: { s: create } };
}
