// Stored flows. The answer is a snapshot, so that rows do not move under the reader; Refresh takes another.
import { alertPath, api, slowQuestion } from "./api.js";
import { fill, h } from "./dom.js";
import { flowFilter, flowFilters, narrowedTo } from "./flowfilters.js";
import { bytes, counted, duration, hasPorts, period, protocol, stamp, title, visible, whole } from "./format.js";
import { hostLink, namesOf } from "./names.js";
import { parties } from "./row.js";
import { change, go, link, linkWith, queryString, refresh } from "./state.js";
import { rangeParams, timeFilter, timeRange } from "./timeline.js";
import { fetchTops, tops } from "./tops.js";
import { badge, empty, missing, muted, switches, table, tag } from "./widgets.js";

const PAGE = 50;
const EMPTY_FRESH_MS = 3000; // there is nothing to lose one's place in, and a live sensor's flows may be on their way
const PARTS = { "Just before": "before", "Its flows": null, "Just after": "after" };
const ORDERS = ["newest", "oldest", "largest"];
const RANKS = ["bytes", "flows"];

function flowRow(flow, nameOf, range) {
  const party = (address, port) => hostLink(address, nameOf(address, flow.last_seen), { port: hasPorts(flow.protocol) ? port : null, range });
  const narrowing = (filter, text) => h("a", { class: "calm", href: narrowedTo(filter) }, visible(text));
  const name = flow.server_name ?? flow.dns_name; // in DNS it is the question, so it does not stand for the server
  return [
    h("a", { class: "calm", href: link("flows", { community_id: flow.community_id }), title: `Community ID ${flow.community_id}` }, stamp(flow.first_seen)),
    party(flow.src, flow.src_port),
    party(flow.dst, flow.dst_port),
    name && h("bdi", {}, narrowing({ name }, name)),
    [muted(protocol(flow.protocol)), " ", flow.application && narrowing({ application: flow.application }, flow.application), " ",
      flow.outcome !== "answered" && tag(title(flow.outcome)), flow.status === "open" && tag("Open", "toned")],
    duration(flow.duration_ms), whole(flow.packets), bytes(flow.up_bytes), bytes(flow.down_bytes),
  ];
}

function flowTable({ items }, nameOf, range) {
  const headings = ["Began", "Client", "Server", "Name", "Protocol", "Lasted", "Packets", "Up", "Down"];
  return table(headings, items.map((flow) => flowRow(flow, nameOf, range)), { numeric: [5, 6, 7, 8], stacks: true });
}

function whyNoFlows({ flows, since, until }) {
  if (!flows) return empty("No flows are stored yet", "They appear a few seconds after the traffic.");
  return empty("No flow matches", `History holds ${counted(flows, "flow")} of ${period(since, until)}.`);
}

function summary({ totals, complete }) {
  const words = `${counted(totals.flows, "flow")}, ${counted(totals.packets, "packet")}, ${bytes(totals.bytes)}`;
  const when = period(totals.first_seen, totals.last_seen);
  return [h("strong", {}, complete ? words : `The newest ${words}`), " ", muted(when, !complete && ". More match than can be summed: narrow the filter.")];
}

function incidentLine(alert, { part = null }) {
  const current = Object.keys(PARTS).find((label) => PARTS[label] === (part === "own" ? null : part));
  return h("section", { class: "card card-head", "aria-label": "Incident" },
    h("a", { href: link("incidents", { id: alert.id }) }, badge(alert.severity), " ", h("strong", {}, title(alert.kind))),
    h("span", { class: "grow" }, parties(alert, hostLink)),
    switches("Which flows", Object.keys(PARTS), current, (label) => (location.hash = link("flows", { alert: alert.id, part: PARTS[label] }))));
}

async function fetchFlows(query) {
  const [page, stored, alert] = await Promise.all([api("flows", { query }), api("flows/stored"), query.alert && api(alertPath(query.alert))]);
  const nameOf = await namesOf(page.items.flatMap(({ src, dst, last_seen }) => [[src, last_seen], [dst, last_seen]]));
  return { page, stored, alert, nameOf };
}

export function flowsView() {
  const filters = flowFilters();
  const [head, incident, results] = [h("div", { class: "page-head" }), h("div"), h("div", { class: "page" })];
  const [askFlows, askTops] = [slowQuestion(), slowQuestion()];
  const earlierPage = new Map(); // by cursor, the cursor of the page before
  let snapshot = 0;
  let isEmpty = false;
  let turn = {}; // the cursors of the pages on either side

  const again = () => ((snapshot += 1), refresh());
  const turnTo = (cursor) => cursor !== undefined && go({ cursor });

  function pager(cursor) {
    const to = (target, text) => target !== undefined && h("a", { class: "button", "data-key": text, href: linkWith({ cursor: target }) }, text);
    return (cursor || turn.next) && h("div", { class: "list-foot" }, to(turn.back, earlierPage.has(cursor) ? "Previous" : "First page"), to(turn.next, "Next"));
  }

  function showHead(query, hasFlows) {
    const exportAs = (format, text) => h("a", { href: `flows/export?${queryString({ ...query, format })}`, download: true }, text);
    fill(head, h("h1", { class: "grow" }, "Flows"), hasFlows && [muted("Export"), exportAs("csv", "CSV"), exportAs("jsonl", "JSON lines")],
      h("button", { onclick: again }, "Refresh"));
  }

  async function load(params, status) {
    const { cursor, rank = "bytes", order = params.alert ? "oldest" : "newest" } = params;
    const [filter, range] = [flowFilter(params), rangeParams(params)];
    const query = { ...filter, ...timeFilter(timeRange(params, status)) };
    if (!element.isConnected) snapshot += 1; // the reader has been elsewhere
    const key = [filter, range, snapshot, status.sensor?.phase];
    const listed = askFlows([key, order, cursor], () => fetchFlows({ ...query, order, cursor, limit: PAGE }), isEmpty ? EMPTY_FRESH_MS : Infinity);
    const flows = listed.value ?? listed.earlier;
    isEmpty = listed.value?.page.items.length === 0;
    const summed = !isEmpty && askTops(key.concat(rank), () => fetchTops({ ...query, rank }));
    if (isEmpty) askTops(null, async () => null); // what was summed of nothing must not stay for flows that come later
    const sums = summed.value ?? summed.earlier;

    return function draw() {
      const hasFlows = flows?.page.items.length > 0;
      turn = { back: cursor ? (earlierPage.get(cursor) ?? null) : undefined, next: listed.value?.page.next ?? undefined };
      if (turn.next) earlierPage.set(turn.next, cursor ?? null);
      showHead({ ...query, order }, hasFlows);
      filters.element.hidden = [401, 409].includes(listed.problem?.status);
      filters.show(params);
      fill(incident, flows?.alert && incidentLine(flows.alert, params));
      results.ariaBusy = Boolean(listed.earlier || summed.earlier);
      if (!hasFlows) return fill(results, h("section", { class: "card" }, flows ? whyNoFlows(flows.stored) : missing(listed.problem)));
      const choose = (label, names, current, name) => switches(label, names.map(title), title(current), (each) => change({ [name]: each.toLowerCase(), ...(name === "order" && { cursor: null }) }));
      fill(results,
        h("div", { class: "page-head", "data-key": "sums" },
          h("p", { class: "grow", role: "status" }, sums?.totals.flows > 0 ? summary(sums) : muted(summed.problem?.message ?? "Summing…")), choose("Rank by", RANKS, rank, "rank")),
        sums && h("div", { class: "tops", "data-key": "tops" }, tops(sums, params)),
        h("section", { class: "card flows", "aria-label": "Flows" },
          h("div", { class: "card-head" }, h("h2", { class: "grow" }, "Flows"), choose("Order", ORDERS, order, "order")),
          flowTable(flows.page, flows.nameOf, range), pager(cursor)));
    };
  }

  const element = h("div", { class: "page broad" }, head, incident, filters.element, results);
  return { element, open: filters.show, load, keys: { "/": filters.focus, j: () => turnTo(turn.next), k: () => turnTo(turn.back) } };
}
