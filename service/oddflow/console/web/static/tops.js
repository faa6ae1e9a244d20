// The top peers, ports, names and applications of the filtered flows. A click on one narrows the filter to it.
import { api } from "./api.js";
import { h } from "./dom.js";
import { narrowedTo } from "./flowfilters.js";
import { bytes, service, visible, whole } from "./format.js";
import { named, namesOf } from "./names.js";
import { card, meter, none } from "./widgets.js";

const LISTED = 6;
const NAME_SERVICES = [53, 137, 5353, 5355]; // the name in such a flow is a question, and not its server's

/** What the last flow to a server called it. */
async function calledName({ address, last_seen: time }) {
  const { items } = await api("flows", { query: { dst: address, since: time, until: time, limit: 10 } });
  return items.map((flow) => !NAME_SERVICES.includes(flow.dst_port) && (flow.dns_name ?? flow.server_name)).find(Boolean);
}

export async function fetchTops(query) {
  const top = await api("flows/top", { query: { ...query, limit: LISTED } });
  const nameOf = await namesOf(top.peers.map(({ address, last_seen }) => [address, last_seen]));
  const withName = async (peer) => ({ ...peer, name: nameOf(peer.address, peer.last_seen) ?? (await calledName(peer)) });
  return { ...top, peers: await Promise.all(top.peers.map(withName)) };
}

export function tops(top, { address, rank = "bytes" }) {
  // Without a host, a peer is the server. Taking it as the host then shows who talked to it.
  const peer = (each) => [{ [address ? "peer" : "address"]: each.address }, named(each.address, each.name)];
  const lists = {
    [address ? "Top peers" : "Top servers"]: [top.peers, peer],
    "Top ports": [top.ports, ({ port, protocol }) => [{ dst_port: port, protocol }, h("code", {}, service(protocol, port))]],
    "Top names": [top.names, ({ name }) => [{ name }, h("bdi", { title: visible(name) }, visible(name))]],
    "Top applications": [top.applications, ({ application }) => [{ application }, visible(application)]],
  };
  return Object.entries(lists).map(([heading, [items, describe]]) => {
    const entry = (item) => {
      const [filter, label] = describe(item);
      return h("li", { "data-key": JSON.stringify(filter) },
        h("a", { href: narrowedTo(filter) }, h("span", { class: "label" }, label),
          h("span", { class: "muted" }, rank === "bytes" ? bytes(item.bytes) : whole(item[rank])), meter(item[rank] / top.totals[rank])));
    };
    return card(heading, null, items.length ? h("ol", { class: "top" }, items.map(entry)) : none("None."));
  });
}
