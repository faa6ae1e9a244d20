// The first view: the timeline, the filtered list, and the incident that is open.
// That one is in the address, and stays while the list changes, so that a key press or a note hits the one on screen.
import { alertPath, api, refusal } from "./api.js";
import { fill, h } from "./dom.js";
import { alertQuery, incidentFilters, searchedId } from "./filters.js";
import { counted, period } from "./format.js";
import { incidentPane } from "./incident.js";
import { incidentRow } from "./row.js";
import { change, link, linkWith, queryString, record } from "./state.js";
import { fetchTraffic, timeFilter, timeRange, timeline } from "./timeline.js";
import { empty, missing } from "./widgets.js";

const [PAGE, MOST] = [100, 1000];
const sideBySide = matchMedia("(min-width: 1000px)");

function whyEmpty(params, isZoomed, { sensor, census, members, first, last, warnings }) {
  const everything = h("a", { href: link("incidents", { show: "all" }) }, "Show everything");
  const inHosts = params.q && [" or ", h("a", { href: link("hosts", { q: params.q }) }, "search the hosts")];
  const isFiltered = isZoomed || ["q", "severity", "kind", "show", "rule"].some((name) => params[name]);
  if (isFiltered) return ["Nothing matches", "No incident passes these filters. ", h("a", { href: link("incidents") }, "Clear them"), inHosts, "."];
  if (census.length) return ["All clear", "Every incident is resolved, false or suppressed. ", everything];
  if (!sensor && warnings.length) return [first ? "No incidents in what could be seen" : "Nothing could be examined", "Mind the warning above."];
  if (!sensor && first) return ["No incidents", `None was found in the stored traffic of ${period(first, last)}.`];
  if (members.length) return ["No incidents so far", "The cluster has stored no traffic yet."];
  if (!sensor) return ["Nothing is stored", "No traffic has come from ", h("code", {}, "oddflow watch"), ", ", h("code", {}, "replay --state"), " or a cluster."];
  if (sensor.phase === "starting") return ["Starting", "The first run compiles for this machine, which takes about a minute."];
  if (sensor.live && !sensor.read) return ["No packets yet", `Nothing has arrived on ${sensor.source}. Check the mirror port and the filter.`];
  const isFinished = sensor.phase === "finished";
  if (isFinished && !sensor.used) return ["Nothing could be examined", sensor.warnings.length ? "The warning above says why." : "The input holds no IP traffic."];
  const examined = `${counted(sensor.flows, "flow")} examined.`;
  if (sensor.warnings.length) return ["No incidents in what could be seen", `${examined} Mind the warning above.`];
  const warming = Object.values(sensor.warm_up).some((share) => share < 1);
  const note = warming ? " Known attacks are named from the start; the anomaly stages are still learning." : "";
  return [isFinished ? "No incidents" : "No incidents so far", examined + note];
}

const fetchAlert = (id) => api(alertPath(id)).catch((error) => (error.status < 500 ? null : Promise.reject(error)));

async function fetchPage(params, query) {
  const byId = searchedId(params.q) && (await fetchAlert(searchedId(params.q)));
  return byId ? { items: [byId], isOne: true } : api("alerts", { query }).catch(refusal);
}

export function incidentsView() {
  const chart = timeline((alert) => linkWith({ id: alert.id }));
  const pane = incidentPane(moveOnFrom);
  const filters = incidentFilters((changes) => change({ ...changes, limit: null, ...(!pane.isBeingEdited() && { id: null }) }));
  const list = h("div", { class: "list" });
  const foot = h("div", { class: "list-foot" });
  const listCard = h("section", { class: "card list-card", "aria-label": "Incidents" }, filters.element, list, foot);
  const element = h("div", { class: "incidents" }, chart.element, listCard, pane.element);
  let items = [];
  let openId = null;
  let place = 0; // where the open incident is in the list, or was when it left

  const placeOf = (id) => items.findIndex((alert) => alert.id === id);

  function neighbour(by) {
    const hasLeft = placeOf(openId) < 0;
    return items[place + (hasLeft && by > 0 ? 0 : by)];
  }

  function open({ id }) {
    if (id === openId || placeOf(id) < 0) return;
    [openId, place] = [id, placeOf(id)];
    pane.show(items[place]);
  }

  function moveOnFrom(id) {
    if (id === openId) change({ id: sideBySide.matches ? (neighbour(1) ?? neighbour(-1))?.id : null });
  }

  function step(by) {
    const next = neighbour(by);
    if (!next) return;
    list.querySelector(`[data-key="${CSS.escape(next.id)}"] a`).focus();
    change({ id: next.id });
  }

  function showFoot(page, query, limit) {
    const exportAs = (format, text) => h("a", { href: `alerts/export?${queryString({ ...query, format })}`, download: true }, text);
    fill(foot, items.length > 0 && !page.isOne && [
      h("span", { class: "grow" }, (page.next ? "The first " : "") + counted(items.length, "incident"), " ",
        page.next && limit < MOST && h("a", { href: linkWith({ limit: limit + 2 * PAGE }) }, "Show more")),
      "Export", exportAs("csv", "CSV"), exportAs("jsonl", "JSON lines"),
    ]);
  }

  async function load(params, status) {
    const range = timeRange(params, status);
    const query = { ...alertQuery(params), ...timeFilter(range) };
    const limit = Math.min(+params.limit || PAGE, MOST);
    const [page, traffic] = await Promise.all([fetchPage(params, { ...query, limit }), fetchTraffic(range)]);
    const found = page.items ?? [];
    const alert = params.id ? (found.find(({ id }) => id === params.id) ?? (await fetchAlert(params.id))) : sideBySide.matches && found[0];

    return function draw() {
      [items, openId] = [found, params.id ?? alert?.id];
      if (openId !== params.id) record({ id: openId });
      if (placeOf(openId) >= 0 || !openId) place = Math.max(0, placeOf(openId));
      element.classList.toggle("reading", Boolean(openId));
      element.classList.toggle("alone", !openId);
      filters.show(params, status.census, range.chosen);
      const rows = items.map((each) => incidentRow(each, linkWith({ id: each.id }), each.id === openId));
      fill(list, rows.length ? h("ol", {}, rows) : page.problem ? missing(page.problem) : empty(...whyEmpty(params, range.chosen, status)));
      showFoot(page, query, limit);
      pane.show(alert || null);
      chart.show(range, traffic, items, openId);
    };
  }

  return { element, open, load, keys: { ...pane.keys, j: () => step(1), k: () => step(-1), "/": filters.focus } };
}
