// The filters of the Flows view. Each is a parameter of the page's address and of GET /flows alike.
import { fill, h } from "./dom.js";
import { fromStamp, protocol, stamp, visible } from "./format.js";
import { go, link, linkWith } from "./state.js";
import { options } from "./widgets.js";

const FIELDS = {
  address: ["Host", "Address or CIDR"], peer: ["Peer", "Address or CIDR"], port: ["Port", "Either end"],
  name: ["Name", "Domain or host name"], application: ["Application", "Such as TLS"],
};
const OUTCOMES = { "": "Any", answered: "Answered", refused: "Refused", unanswered: "Unanswered" };
// Those that come from links.
const CHIPS = { src: "Client", dst: "Server", dst_port: "Server port", protocol: "Protocol", community_id: "Community ID" };
const NAMES = [...Object.keys({ ...FIELDS, ...CHIPS }), "outcome", "alert", "part"];

export const flowFilter = (params) => Object.fromEntries(NAMES.map((name) => [name, params[name]]));

/** A changed filter starts from the first page. */
export const narrowedTo = (changes) => linkWith({ ...changes, cursor: null });

export function flowFilters() {
  const field = (label, control) => h("label", {}, label, control);
  const time = (name) => h("input", { name, type: "datetime-local", step: 1 });
  const chips = h("div", { class: "grow" });
  const form = h("form", { class: "card flow-filters", "aria-label": "Filters", onsubmit: submit },
    Object.entries(FIELDS).map(([name, [label, placeholder]]) =>
      field(label, h("input", { name, placeholder, spellcheck: "false", autocomplete: "off", autocapitalize: "off" }))),
    field("Outcome", h("select", { name: "outcome", onchange: submit }, options(OUTCOMES))),
    field("From", time("from")), field("To", time("to")),
    h("div", { class: "buttons wide" }, chips, h("a", { class: "button", href: link("flows") }, "Clear"), h("button", { class: "primary" }, "Search")));
  let shown = null;

  function submit(event) {
    event.preventDefault();
    const { from, to, ...values } = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]));
    const times = { from: from && fromStamp(from), to: to && fromStamp(to) };
    go({ ...values, ...times, ...((from || to) && { last: null }), cursor: null });
  }

  function show(params) {
    const chip = ([name, label]) => params[name] && h("a", { class: "part", href: narrowedTo({ [name]: null }), title: "Remove this filter" },
      h("small", {}, label), h("code", {}, visible(name === "protocol" && +params[name] ? protocol(params[name]) : params[name])), "×");
    fill(chips, Object.entries({ ...CHIPS, last: "The last" }).map(chip));
    const times = ["from", "to"].map((name) => [name, +params[name] ? stamp(+params[name]).replace(" ", "T") : ""]);
    const values = JSON.stringify([params, times]);
    if (values === shown) return; // what is being typed stays
    shown = values;
    for (const name of [...Object.keys(FIELDS), "outcome"]) form.elements[name].value = params[name] ?? "";
    for (const [name, value] of times) form.elements[name].value = value;
  }

  return { element: form, show, focus: () => form.elements.address.focus() };
}
