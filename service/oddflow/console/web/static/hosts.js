// The hosts, by risk.
import { api, slowQuestion } from "./api.js";
import { fill, h } from "./dom.js";
import { bytes, title, visible, whole } from "./format.js";
import { hostLink, operator } from "./names.js";
import { change, link } from "./state.js";
import { badge, empty, meter, missing, muted, table } from "./widgets.js";

const [FRESH_MS, PAGE, MOST] = [5000, 50, 500];
const isAddress = (text) => /^\d+(\.\d+){3}$/.test(text) || (/^[\da-f.:]+$/i.test(text) && /::|(.*:){7}/.test(text));

function hostRow(host) {
  const { address, name, local, users, risk, worst, incidents } = host;
  const kept = (value, format) => (value === null ? h("span", { class: "muted", title: "Its traffic was not kept" }, "–") : format(value));
  return [
    [hostLink(address, name), h("small", { class: "below" }, local ? visible(users.join(", ")) : ["Outside", operator(host)].filter(Boolean).join(" · "))],
    risk > 0 && h("span", { class: `risk ${worst?.severity ?? ""}` }, risk, meter(risk / 100, "observed")),
    worst && [h("a", { href: link("incidents", { id: worst.id }) }, badge(worst.severity), " ", title(worst.kind)), incidents > 1 && muted(` and ${whole(incidents - 1)} more`)],
    kept(host.sent, bytes), kept(host.received, bytes), kept(host.flows, whole),
  ];
}

function hostList(hosts, q) {
  if (hosts.length) {
    const headings = ["Host", "Risk", "Worst incident", "Sent", "Received", "Flows"];
    return table(headings, hosts.map(hostRow), { numeric: [3, 4, 5], keys: hosts.map(({ address }) => address), stacks: true });
  }
  if (!q) return empty("No hosts yet", "They appear as soon as there is traffic.");
  const elsewhere = isAddress(q) ? link("hosts", { address: q }) : link("flows", { name: q });
  return empty("No host matches", h("a", { href: elsewhere }, "Look for it in the stored flows"));
}

export function hostsView() {
  const search = h("input", { type: "search", placeholder: "Name, user, MAC, address or CIDR", "aria-label": "Search hosts", spellcheck: "false" });
  const list = h("section", { class: "card", "aria-label": "Hosts" });
  const ask = slowQuestion();
  let typing = null;

  function lookUp(event) {
    event?.preventDefault();
    clearTimeout(typing);
    typing = null;
    const q = search.value.trim();
    if (event && isAddress(q)) location.hash = link("hosts", { address: q });
    else change({ q, limit: null });
  }

  search.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(lookUp, 300);
  });

  async function load({ q, limit = PAGE }) {
    const { value, earlier, problem } = ask([q, limit], () => api("hosts", { query: { q, limit } }), FRESH_MS);
    const hosts = (value ?? earlier)?.items;
    return function draw() {
      if (document.activeElement !== search && !typing) search.value = q ?? "";
      list.ariaBusy = Boolean(earlier);
      const more = hosts?.length >= limit && limit < MOST && h("a", { class: "list-foot", href: link("hosts", { q, limit: MOST }) }, "Show more");
      fill(list, hosts ? hostList(hosts, q) : missing(problem), more);
    };
  }

  const head = h("div", { class: "page-head" }, h("h1", { class: "grow" }, "Hosts"), h("form", { class: "lookup", onsubmit: lookUp }, search));
  return { element: h("div", { class: "page" }, head, list), load, keys: { "/": () => search.focus() } };
}
