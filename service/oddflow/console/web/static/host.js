// One host: what happened to it, whom it talked to, what it serves and who it is.
import { api, slowQuestion } from "./api.js";
import { fill, h } from "./dom.js";
import { bytes, counted, period, service, stamp, title, visible, whole } from "./format.js";
import { facts, hostLink, named, operator } from "./names.js";
import { incidentRow } from "./row.js";
import { askForSuppression } from "./rules.js";
import { link } from "./state.js";
import { story } from "./story.js";
import { fetchTraffic, rangeParams, timeFilter, timeRange, timeline } from "./timeline.js";
import { card, empty, folded, missing, muted, none, table, tag, tile } from "./widgets.js";

const FRESH_MS = 5000;
const incidentLink = (alert) => link("incidents", { id: alert.id });

function peers({ address, peers: all, peer_count: count }, range) {
  const row = (peer) => [
    [hostLink(peer.address, peer.name, { range }), h("small", { class: "below" }, peer.local ? "Local" : operator(peer))],
    [peer.is_new && tag("New", "toned"), "\u00a0", peer.is_rare && tag("Rare", "toned")],
    h("time", {}, stamp(peer.first_seen)), whole(peer.hosts), bytes(peer.sent), bytes(peer.received),
    h("a", { href: link("flows", { address, peer: peer.address, ...range }) }, whole(peer.flows)),
  ];
  const headings = ["Peer", "", "First contact", "Hosts in contact", "Sent", "Received", "Flows"];
  const draw = (some) => table(headings, some.map(row), { numeric: [3, 4, 5, 6], keys: some.map((peer) => peer.address), stacks: true });
  const advice = `${all.length < count ? `${whole(all.length)} of ` : ""}${counted(count, "peer")}, the rare and new ones first.`;
  return all.length > 0 && card("Peers", advice, folded(all, 12, "peer", draw));
}

function services({ address, services: all }, range) {
  const row = ({ protocol: number, port, application, clients, flows }) => [
    [h("a", { href: link("flows", { dst: address, dst_port: port, protocol: number, ...range }) }, h("code", {}, service(number, port))), " ", muted(visible(application ?? ""))],
    whole(clients), whole(flows),
  ];
  const draw = (some) => table(["Port", "Clients", "Flows"], some.map(row), { numeric: [1, 2] });
  return all.length > 0 && card("Services", "The ports that it answered on.", folded(all, 8, "service", draw));
}

function identity({ names, macs, logins }) {
  const rows = Object.entries({ Name: names, MAC: macs, User: logins }).flatMap(([what, all]) => all.map((each) => ({ what, ...each })));
  const row = ({ what, value, source, first_seen, last_seen }) =>
    [what, [h("bdi", {}, visible(value)), h("small", { class: "below" }, `${title(source)}, ${period(first_seen, last_seen)}`)]];
  const draw = (some) => h("dl", { class: "identity" }, some.map(row).map(([term, value]) => [h("dt", {}, term), h("dd", {}, value)]));
  return card("Names, MACs and users", null, rows.length ? folded(rows, 8, "record", draw) : none("Its traffic has given none."));
}

function incidents({ incidents: all }, role, heading) {
  const own = all.filter((alert) => alert.role === role);
  const draw = (some) => h("ol", {}, some.map((alert) => incidentRow(alert, incidentLink(alert))));
  return card(heading, null, own.length ? folded(own, 5, "incident", draw) : none(`It was the ${role} of no incident in this time.`));
}

function totalTiles({ totals, risk }) {
  const total = (label, name, format) => (totals ? tile(label, format(totals[name])) : tile(label, "–", "Not kept"));
  return [tile("Risk", `${risk}/100`), total("Sent", "sent", bytes), total("Received", "received", bytes), total("Packets", "packets", whole), total("Flows", "flows", whole)];
}

export function hostView() {
  const chart = timeline(incidentLink);
  const [head, tiles, body] = [h("div", { class: "page-head" }), h("div", { class: "tiles" }), h("div", { class: "page" })];
  const element = h("div", { class: "page" }, head, tiles, chart.element, body);
  const ask = slowQuestion();

  function showHead(address, host, range) {
    fill(head,
      h("div", { class: "grow" },
        h("h1", {}, h("a", { href: link("hosts") }, "Hosts"), " / ", named(visible(address), host?.name)),
        h("p", { class: "muted" }, host && facts(host))),
      host && h("div", { class: "buttons" },
        h("a", { class: "button", "data-key": "flows", href: link("flows", { address, ...range }) }, "Its flows"),
        h("button", { "data-once": true, onclick: () => askForSuppression({ src: address }) }, "Suppress…")));
  }

  async function load(params, status) {
    const { address } = params;
    const [range, linked] = [timeRange(params, status), rangeParams(params)];
    async function fetchHost() {
      const [host, traffic] = await Promise.all([api(`hosts/${encodeURIComponent(address)}`, { query: timeFilter(range) }), fetchTraffic(range, address)]);
      return { address, host, traffic, range };
    }
    const { value, earlier, problem } = ask([address, linked], fetchHost, FRESH_MS);
    const shown = value ?? (earlier?.address === address ? earlier : null);

    return function draw() {
      const host = shown?.host;
      element.ariaBusy = Boolean(shown && !value);
      showHead(address, host, linked);
      fill(tiles, host && totalTiles(host));
      chart.element.hidden = !host;
      const notAnAddress = [404, 422].includes(problem?.status) && empty("Not an address", h("a", { href: link("hosts", { q: address }) }, "Search for it as a name"));
      if (!host) return fill(body, h("section", { class: "card" }, notAnAddress || missing(problem)));
      chart.show(shown.range, shown.traffic, host.incidents);
      fill(body,
        host.note && h("p", { class: "card warning" }, host.note),
        h("div", { class: "main-and-side" },
          h("div", {}, story(host, linked)),
          h("div", {}, identity(host), services(host, linked), incidents(host, "source", "Incidents that it caused"), incidents(host, "target", "Incidents against it"))),
        peers(host, linked));
    };
  }

  return { element, load, keys: { l: () => head.querySelector('[data-key="flows"]')?.click() } };
}
