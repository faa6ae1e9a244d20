// Blocking an incident's outside party, and the list of what is blocked.
import { alertPath, api, slowQuestion } from "./api.js";
import { h } from "./dom.js";
import { stamp, visible } from "./format.js";
import { HOURS, askInDialog, expiry, field } from "./rules.js";
import { link, refresh } from "./state.js";
import { toast } from "./toast.js";
import { card, table } from "./widgets.js";

const FRESH_MS = 10000;
const add = (body) => api("blocks", { method: "POST", body });
const lift = (block) => api(`blocks/${block.id}`, { method: "DELETE" });
const until = (block) => stamp(block.expires).slice(0, 16);

async function unblock(block) {
  const { id, created, ...terms } = block;
  await lift(block);
  toast(`Unblocked ${block.address}.`, () => add(terms).then(refresh));
  refresh();
}

const unblockButton = (block) => h("button", { class: "plain", "data-once": true, onclick: () => unblock(block) }, "Unblock");

function askForBlock(alert, parties) {
  const lengths = Object.entries(HOURS).filter(([, hours]) => hours);
  const fields = [
    field("Address", h("select", { name: "address" }, parties.map((each) => h("option", {}, each)))),
    field("Expires", h("select", { name: "hours" }, lengths.map(([text, value]) => h("option", { value, selected: value === 24 }, text)))),
    field("Reason", h("input", { name: "reason", autofocus: true, placeholder: "Optional" }), true),
  ];
  const advice = "Firewalls that fetch /blocklist will drop its traffic. An address can be shared by many sites, or forged.";
  return askInDialog("Block", advice, fields, async ({ hours, ...parts }) => {
    const block = await add({ ...parts, alert_id: alert.id, expires: expiry(hours) });
    toast(`Blocked ${block.address}.`, () => lift(block).then(refresh));
  });
}

/** Gives a function from an incident to its {button}, and the {lines} that tell of its parties' blocks. */
export function incidentBlocks() {
  const ask = slowQuestion();
  return function blocksOf(alert) {
    const { parties = [], items = [] } = ask(alert.id, () => api(`${alertPath(alert.id)}/blocks`), FRESH_MS).value ?? {};
    const free = parties.filter((party) => !items.some(({ address }) => address === party));
    return {
      button: free.length > 0 && h("button", { "data-key": "block", "data-once": true, onclick: () => askForBlock(alert, free) }, "Block…"),
      lines: items.map((block) =>
        h("p", { "data-key": `block ${block.id}` }, h("code", {}, block.address), ` is blocked until ${until(block)}. `, unblockButton(block))),
    };
  };
}

export function blocksCard(blocks) {
  const row = (block) => [
    h("code", {}, block.address),
    visible(block.reason),
    until(block),
    block.alert_id && h("a", { href: link("incidents", { id: block.alert_id }) }, "Its incident"),
    unblockButton(block),
  ];
  const rows = table(["Address", "Reason", "Expires", "For", ""], blocks.map(row), { keys: blocks.map(({ id }) => id), stacks: true });
  return blocks.length > 0 && card("Blocked", "What firewalls get from /blocklist", rows);
}
