// An address with its name. A name comes from the wire and can be made to look like anything, so the address stays.
import { api } from "./api.js";
import { h } from "./dom.js";
import { endpoint, visible } from "./format.js";
import { link } from "./state.js";

const MOST_ASKED = 200;

export const named = (address, name, port) =>
  h("span", { class: "host" }, name && name !== address && [h("bdi", { class: "name", title: visible(name) }, visible(name)), " "], h("code", {}, port == null ? address : endpoint(address, port)));

export const hostLink = (address, name, { port, range } = {}) =>
  h("a", { href: link("hosts", { address, ...range }) }, named(address, name, port));

/** Who runs an outside address, and where. */
export const operator = ({ provider, organisation, asn, country }) =>
  visible([provider ?? organisation, asn && `AS${asn}`, country].filter(Boolean).join(" · "));

/** A host in one line. */
export function facts(host) {
  const { local, users, mac } = host;
  const parts = [local ? "Local" : "Outside", users.length > 0 && `User ${visible(users.join(", "))}`, mac && `MAC ${mac}`, operator(host)];
  return parts.filter(Boolean).join(" · ");
}

/**
 * Takes [address, time] pairs, and resolves to a function from such a pair to the name that the address had then.
 * Without their names, the addresses still say enough.
 */
export async function namesOf(pairs) {
  const asked = pairs.slice(0, MOST_ASKED);
  const query = { address: asked.map(([address]) => address), at: asked.map(([, time]) => time) };
  const { items } = asked.length ? await api("names", { query }).catch(() => ({})) : {};
  const names = new Map(items?.map((name, at) => [asked[at].join(), name]));
  return (...pair) => names.get(pair.join());
}
