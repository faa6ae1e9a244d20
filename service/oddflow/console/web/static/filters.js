// The filters above the list of incidents, and the query that they make.
import { fill, h } from "./dom.js";
import { SEVERITIES, title, whole } from "./format.js";
import { linkWith } from "./state.js";
import { options } from "./widgets.js";

const SHOWN = {
  "": { label: "Needs attention", query: { verdict: "none,acknowledged" }, counts: ["new", "acknowledged"] },
  ongoing: { label: "Ongoing", query: { status: "open" } },
  resolved: { label: "Resolved", query: { verdict: "resolved" }, counts: ["resolved"] },
  false: { label: "Marked false", query: { verdict: "false" } },
  suppressed: { label: "Suppressed", query: { suppressed: "only" }, counts: ["suppressed"] },
  all: { label: "Everything", query: { suppressed: "show" }, counts: ["new", "acknowledged", "resolved", "false", "suppressed"] },
};
const showName = ({ show, rule }) => (rule ? "suppressed" : Object.hasOwn(SHOWN, show ?? "") ? (show ?? "") : "");

export const searchedId = (text = "") => /^[0-9a-f]{16}$/i.test(text) && text.toLowerCase();

function searchFilter(text = "") {
  const [, host, port] = text.match(/^([^:]+):(\d+)$/) ?? text.match(/^\[(.+)\](?::(\d+))?$/) ?? [];
  if (host) return { ...searchFilter(host), dst_port: port };
  if (/^\d+$/.test(text)) return { dst_port: text };
  return /^[\d./]+$|:/.test(text) ? { address: text } : { name: text };
}

export function alertQuery(params) {
  const { q, severity, kind, rule, order = "worst" } = params;
  return { ...SHOWN[showName(params)].query, ...searchFilter(q), severity, kind, suppressed_by: rule, order };
}

export function incidentFilters(apply) {
  const select = (name, label, labels = {}) =>
    h("select", { name, "aria-label": label, onchange: (event) => apply({ [name]: event.target.value, ...(name === "show" && { rule: null }) }) }, options(labels));
  const search = h("input", { type: "search", placeholder: "Name, address[:port], CIDR, domain or id", "aria-label": "Search", spellcheck: "false" });
  const severities = h("div", { class: "chips", role: "group", "aria-label": "Severity" });
  const shows = select("show", "Show", Object.fromEntries(Object.entries(SHOWN).map(([name, { label }]) => [name, label])));
  const kinds = select("kind", "Kind");
  const orders = select("order", "Order", { "": "Worst first", newest: "Newest first" });
  const rule = h("p", { class: "narrowed" });
  let typing = null;

  function lookUp() {
    clearTimeout(typing);
    typing = null;
    apply({ q: search.value.trim() });
  }

  search.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(lookUp, 300);
  });
  search.addEventListener("keydown", ({ key }) => key === "Enter" && typing && lookUp());

  function show(params, census, isZoomed) {
    const shown = SHOWN[showName(params)];
    const chosen = params.severity?.split(",") ?? [];
    const toggled = (name) => (chosen.includes(name) ? chosen.filter((each) => each !== name) : [...chosen, name]).join();
    const counts = census.filter((each) => shown.counts?.includes(each.attention) && (params.kind ?? each.kind) === each.kind);
    const count = (name) => counts.reduce((sum, each) => sum + (each.severity === name ? each.alerts : 0), 0);
    const canCount = shown.counts && !(isZoomed || params.q || params.rule);
    fill(severities, SEVERITIES.map((name) =>
      h("button", { class: name, "aria-pressed": String(chosen.includes(name)), onclick: () => apply({ severity: toggled(name) }) },
        title(name), canCount && h("b", {}, whole(count(name))))));
    const names = [...new Set([params.kind, ...census.map((each) => each.kind)])].filter(Boolean).sort();
    fill(kinds, h("option", { value: "" }, "All kinds"), names.map((value) => h("option", { value, "data-key": value }, title(value))));
    fill(rule, params.rule && [`Only what rule #${params.rule} hides. `, h("a", { href: linkWith({ rule: null }) }, "Clear")]);
    for (const [control, value = ""] of [[shows, showName(params)], [kinds, params.kind], [orders, params.order]]) {
      if (control.value !== value) control.value = value;
    }
    if (document.activeElement !== search && !typing) search.value = params.q ?? "";
  }

  const element = h("div", { class: "filters" }, search, severities, h("div", { class: "selects" }, shows, kinds, orders), rule);
  return { element, show, focus: () => search.focus() };
}
