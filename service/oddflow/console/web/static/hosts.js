// The busiest hosts, and one host's traffic and incidents.
import { empty, fill, h, meter, table, tile } from "./dom.js";
import { scaled, whole } from "./format.js";
import { incidentRow } from "./incident.js";
import { Refusal, api, link } from "./state.js";
import { askForSuppression } from "./suppressions.js";
import { fetchTraffic, timeFilter, timeRange, timeline } from "./timeline.js";

const card = (heading, ...content) => h("section", { class: "card" }, h("div", { class: "card-head" }, h("h2", {}, heading)), content);
const incidentLink = (alert) => link("incidents", { id: alert.id });

function busiest(hosts, alerts) {
  if (!hosts.length) return empty("No hosts yet", "They appear as soon as there is traffic.");
  const most = hosts[0].sent + hosts[0].received;
  const rows = hosts.map(({ address, sent, received, flows }) => {
    const worst = alerts.find((alert) => alert.src === address || alert.dst === address);
    return [
      h("a", { href: link("hosts", { address }), "data-key": address }, h("code", {}, address)),
      worst && h("a", { href: incidentLink(worst), class: `badge ${worst.severity}` }, worst.severity),
      scaled(sent, "B"), scaled(received, "B"), whole(flows), meter((sent + received) / most),
    ];
  });
  return h("div", { class: "unbroken" }, table(["Host", "Worst incident", "Sent", "Received", "Flows", ""], rows, [2, 3, 4]));
}

export function hostsView() {
  const chart = timeline(incidentLink);
  const search = h("input", { type: "search", placeholder: "Look up an address", "aria-label": "Address", spellcheck: "false" });
  const heading = h("h1", { class: "grow" });
  const actions = h("span");
  const tiles = h("div", { class: "tiles" });
  const lists = h("div", { class: "columns" });

  function lookUp(event) {
    event.preventDefault();
    location.hash = link("hosts", { address: search.value.trim() });
    search.value = "";
  }

  function draw(title, totals, content, action) {
    fill(heading, title);
    fill(actions, action);
    fill(tiles, totals);
    fill(lists, content);
    chart.element.hidden = !totals;
  }

  async function load(params, status) {
    const { address } = params;
    if (!address) {
      const query = { order: "worst", verdict: "none,acknowledged", limit: 200 };
      const [hosts, alerts] = await Promise.all([api("hosts"), api("alerts", { query })]);
      return () => draw("Hosts", null, card("The busiest lately", busiest(hosts.items, alerts.items)));
    }
    const range = timeRange(params, status);
    const as = (role) => api("alerts", { query: { [role]: address, suppressed: "show", ...timeFilter(range) } });
    const answers = await Promise.all([fetchTraffic(range, address), as("src"), as("dst")]).catch((error) => {
      if (!(error instanceof Refusal)) throw error;
    });
    if (!answers) return () => draw("Hosts", null, card(address, empty("Not an address", "Give one such as 192.0.2.7 or 2001:db8::7.")));
    const [traffic, acting, targeted] = answers;
    const sum = (name) => traffic.bars.reduce((total, bar) => total + bar[name], 0);
    const rows = ({ items, next }, none) =>
      items.length
        ? [h("ol", { class: "list" }, items.map((alert) => incidentRow(alert, incidentLink(alert)))),
           next && h("a", { class: "list-foot", href: link("incidents", { q: address, show: "all" }) }, "Show more")]
        : empty("None", none);
    return () => {
      draw(
        [h("a", { href: link("hosts") }, "Hosts"), " / ", h("code", {}, address)],
        [tile("Sent", scaled(sum("sent"), "B")), tile("Received", scaled(sum("received"), "B")),
         tile("Packets", whole(sum("packets"))), tile("Flows", whole(sum("flows")))],
        [card("Incidents that it caused", rows(acting, "It was the source of no incident in this time.")),
         card("Incidents against it", rows(targeted, "It was the target of no incident in this time.")),
         h("p", { class: "muted wide" }, "Traffic is kept for the 100 busiest hosts of each moment, and for hosts in incidents.")],
        h("button", { "data-key": address, onclick: () => askForSuppression({ src: address }) }, "Suppress…"),
      );
      chart.show(range, traffic, [...acting.items, ...targeted.items]);
    };
  }

  const head = h("div", { class: "page-head" }, heading, actions, h("form", { onsubmit: lookUp }, search));
  return { element: h("div", { class: "page" }, head, tiles, chart.element, lists), load, keys: { "/": () => search.focus() } };
}
