// The first view: the timeline, the filtered list, and the incident that is selected.
import { empty, fill, h } from "./dom.js";
import { SEVERITIES, counted, title, whole } from "./format.js";
import { incidentPane, incidentRow } from "./incident.js";
import { Refusal, alertPath, api, change, link, linkWith, queryString } from "./state.js";
import { fetchTraffic, timeFilter, timeRange, timeline } from "./timeline.js";

const SHOWN = {
  "": { label: "Needs attention", query: { verdict: "none,acknowledged" }, counts: ["new", "acknowledged"] },
  ongoing: { label: "Ongoing", query: { status: "open" } },
  resolved: { label: "Resolved", query: { verdict: "resolved" }, counts: ["resolved"] },
  false: { label: "Marked false", query: { verdict: "false" } },
  suppressed: { label: "Suppressed", query: { suppressed: "only" }, counts: ["suppressed"] },
  all: { label: "Everything", query: { suppressed: "show" }, counts: ["new", "acknowledged", "resolved", "false", "suppressed"] },
};
const [PAGE, MOST] = [100, 1000];
const sideBySide = matchMedia("(min-width: 1000px)");

function searchFilter(text = "") {
  if (/^\d+$/.test(text)) return { dst_port: text };
  return /^[\d./]+$|:/.test(text) ? { address: text } : { domain: text };
}

function whyEmpty(filtered, { sensor, census }) {
  const everything = h("a", { href: link("incidents", { show: "all" }) }, "Show everything");
  if (filtered) return ["Nothing matches", "No incident passes these filters. ", h("a", { href: link("incidents") }, "Clear them")];
  if (census.length) return ["All clear", "Every incident is resolved, false or suppressed. ", everything];
  if (!sensor) return ["No incidents are stored", "Fill a state folder with ", h("code", {}, "oddflow replay CAPTURE --state DIR"), "."];
  if (sensor.phase === "starting") return ["Starting", "The first run compiles for this machine, which takes about a minute."];
  if (sensor.live && !sensor.read) return ["No packets yet", `Nothing has arrived on ${sensor.source}. Check the mirror port and the filter.`];
  const warming = Object.values(sensor.warm_up).some((share) => share < 1);
  const note = warming ? " Known attacks are named from the start; the anomaly stages are still learning." : "";
  return [sensor.phase === "finished" ? "No incidents" : "No incidents so far", `${counted(sensor.flows, "flow")} examined.${note}`];
}

export function incidentsView() {
  const chart = timeline((alert) => linkWith({ id: alert.id }));
  const pane = incidentPane(moveOnFrom);
  const select = (name, label, options = {}) =>
    h("select", { name, "aria-label": label, onchange: (event) => filter({ [name]: event.target.value }) },
      Object.entries(options).map(([value, text]) => h("option", { value }, text)));
  const search = h("input", { type: "search", placeholder: "Address, CIDR, port or domain", "aria-label": "Search", spellcheck: "false" });
  const severities = h("div", { class: "chips", role: "group", "aria-label": "Severity" });
  const show = select("show", "Show", Object.fromEntries(Object.entries(SHOWN).map(([name, { label }]) => [name, label])));
  const kinds = select("kind", "Kind");
  const order = select("order", "Order", { "": "Worst first", newest: "Newest first" });
  const list = h("div", { class: "list" });
  const foot = h("div", { class: "list-foot" });
  const filters = h("div", { class: "filters" }, search, severities, h("div", { class: "selects" }, show, kinds, order));
  const listCard = h("section", { class: "card list-card", "aria-label": "Incidents" }, filters, list, foot);
  const element = h("div", { class: "incidents" }, chart.element, listCard, pane.element);
  let items = [];
  let selected = null; // stays put while worse incidents arrive, so that a key press hits the one on screen
  let typing;

  search.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => filter({ q: search.value.trim() }), 300);
  });

  function filter(changes) {
    selected = null;
    change({ ...changes, id: null, limit: null });
  }

  function moveOnFrom(id) {
    const at = items.findIndex((alert) => alert.id === id);
    selected = (items[at + 1] ?? items[at - 1])?.id;
    change({ id: sideBySide.matches ? selected : null });
  }

  function step(by) {
    const next = items[items.findIndex((alert) => alert.id === selected) + by];
    if (!next) return;
    selected = next.id;
    pane.show(next);
    list.querySelector(`[data-key="${CSS.escape(selected)}"]`).focus();
    change({ id: selected });
  }

  function showFilters(params, shown, census, narrowed) {
    const chosen = params.severity?.split(",") ?? [];
    const toggled = (name) => (chosen.includes(name) ? chosen.filter((each) => each !== name) : [...chosen, name]).join();
    const counts = census.filter((each) => shown.counts?.includes(each.attention) && (params.kind ?? each.kind) === each.kind);
    const count = (name) => counts.reduce((sum, each) => sum + (each.severity === name ? each.alerts : 0), 0);
    fill(severities, SEVERITIES.map((name) =>
      h("button", { class: name, "data-key": name, "data-then": toggled(name), "aria-pressed": String(chosen.includes(name)), onclick: () => filter({ severity: toggled(name) }) },
        title(name), shown.counts && !narrowed && h("b", {}, whole(count(name))))));
    const names = [...new Set([params.kind, ...census.map((each) => each.kind)])].filter(Boolean).sort();
    fill(kinds, h("option", { value: "" }, "All kinds"), names.map((value) => h("option", { value }, title(value))));
    for (const control of [show, kinds, order]) if (control.value !== (params[control.name] ?? "")) control.value = params[control.name] ?? "";
    if (document.activeElement !== search) search.value = params.q ?? "";
  }

  async function load(params, status) {
    const range = timeRange(params, status);
    const shown = Object.hasOwn(SHOWN, params.show ?? "") ? SHOWN[params.show ?? ""] : SHOWN[""];
    const query = { ...shown.query, ...searchFilter(params.q), ...timeFilter(range), severity: params.severity, kind: params.kind, order: params.order ?? "worst" };
    const limit = Math.min(+params.limit || PAGE, MOST);
    const refused = (error) => (error instanceof Refusal ? { refusal: error.message } : Promise.reject(error));
    const [page, traffic] = await Promise.all([api("alerts", { query: { ...query, limit } }).catch(refused), fetchTraffic(range)]);
    const found = page.items ?? [];
    const listed = (id) => found.find((alert) => alert.id === id);
    const alert = params.id
      ? (listed(params.id) ?? (await api(alertPath(params.id)).catch(() => null)))
      : sideBySide.matches && (listed(selected) ?? found[0]);

    return function draw() {
      [items, selected] = [found, alert?.id];
      element.classList.toggle("reading", Boolean(params.id));
      element.classList.toggle("alone", !params.id && !alert);
      showFilters(params, shown, status.census, params.q || range.chosen);
      const filtered = params.q || params.severity || params.kind || params.show || range.chosen;
      const rows = items.map((each) => incidentRow(each, linkWith({ id: each.id }), each.id === selected));
      fill(list, rows.length ? h("ol", {}, rows) : empty(...(page.refusal ? ["That filter is not valid", page.refusal] : whyEmpty(filtered, status))));
      const exportAs = (format, text) => h("a", { href: `alerts/export?${queryString({ ...query, format })}`, download: true }, text);
      fill(foot, rows.length > 0 && [
        h("span", { class: "grow" }, (page.next ? "The first " : "") + counted(rows.length, "incident"), " ",
          page.next && limit < MOST && h("a", { href: linkWith({ limit: limit + 2 * PAGE }), "data-key": "more" }, "Show more")),
        "Export", exportAs("csv", "CSV"), exportAs("jsonl", "JSON lines"),
      ]);
      pane.show(alert || null, ["No such incident", "It may have passed the retention period, or be in another state folder."]);
      chart.show(range, traffic, items, selected);
    };
  }

  const keys = { ...pane.keys, j: () => step(1), k: () => step(-1), "/": () => search.focus() };
  return { element, load, keys };
}
