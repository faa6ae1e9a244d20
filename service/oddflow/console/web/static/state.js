// The page's state is its address, so that every view can be linked to. The rest is the server's.
import { signedFetch } from "./session.js";

export const queryString = (values) =>
  new URLSearchParams(Object.entries(values).filter(([, value]) => value != null && value !== "")).toString();

export function link(view, values = {}) {
  const query = queryString(values);
  return `#/${view}${query && "?"}${query}`;
}

export function route() {
  const [view, query] = location.hash.replace(/^#\/?/, "").split("?");
  return { view: view || "incidents", params: Object.fromEntries(new URLSearchParams(query)) };
}

export const linkWith = (changes) => link(route().view, { ...route().params, ...changes });
export const refresh = () => dispatchEvent(new Event("refresh"));

/** Changes the present view without adding to the browser's history. */
export function change(changes) {
  history.replaceState(null, "", linkWith(changes));
  refresh();
}

export class Refusal extends Error {}

export async function api(path, { method = "GET", query = {}, body } = {}) {
  const url = new URL(path, location.origin + location.pathname);
  url.search = queryString(query);
  const sent = body && { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const answer = await signedFetch(url, { method, signal: AbortSignal.timeout(30000), ...sent });
  if (answer.ok) return answer.status === 204 ? null : answer.json();
  const { detail } = await answer.json();
  throw new Refusal(Array.isArray(detail) ? [detail[0].loc[1], detail[0].msg].filter(Boolean).join(": ") : detail);
}

export const alertPath = (id) => `alerts/${encodeURIComponent(id)}`;

/** What the server says of each kind of alert, by name. It is filled before any view is drawn. */
export const kinds = new Map();

export async function loadKinds() {
  if (!kinds.size) for (const kind of await api("kinds")) kinds.set(kind.name, kind);
}
