// What happened to a host, in order.
import { h } from "./dom.js";
import { counted, stamp, title, visible } from "./format.js";
import { link } from "./state.js";
import { badge, card, none } from "./widgets.js";

/** Neighbours of one sort form a run. An item of no sort is a run by itself. */
function runs(items, sortOf) {
  const found = [];
  for (const item of items) {
    if (sortOf(item) && found.length && sortOf(item) === sortOf(found.at(-1)[0])) found.at(-1).push(item);
    else found.push([item]);
  }
  return found;
}

export function story({ address, story: events, incidents }, range) {
  const parties = new Set(incidents.flatMap(({ src, dst }) => [src, dst]));
  // Runs of services, and of contacts that no incident names, are folded so that the incidents stay in sight.
  const isAside = ({ what, address: peer }) => what === "peer" && incidents.length > 0 && !parties.has(peer);
  const foldsAs = (event) => (event.what === "service" ? "service" : isAside(event) && "new and rare peer");
  const entry = ({ time, severity, text, alert_id }, ...content) =>
    h("li", { class: severity, "data-key": `${time} ${alert_id ?? text.slice(0, 40)}` }, h("time", { datetime: time }, stamp(time)), h("div", {}, content));

  function sentence({ text, alert_id, severity, address: peer }) {
    const href = alert_id ? link("incidents", { id: alert_id }) : peer && link("flows", { address, peer, ...range });
    const kind = incidents.find(({ id }) => id === alert_id)?.kind;
    const words = [kind && [badge(severity), " ", h("strong", {}, `${title(kind)}.`), " "], visible(text)];
    return h("p", {}, href ? h("a", { href }, words) : words);
  }

  const fold = (run) => h("details", {}, h("summary", { class: "muted" }, counted(run.length, foldsAs(run[0]))), run.map(sentence));
  const entries = runs(events, foldsAs).map((run) => entry(run[0], run.length > 1 ? fold(run) : sentence(run[0])));
  return card("Story", null, entries.length ? h("ol", { class: "story" }, entries) : none("Nothing of note in this time."));
}
