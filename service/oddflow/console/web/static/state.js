// The page's state is its address, so that every view can be linked to. The rest is the server's.

export function queryString(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  return new URLSearchParams(pairs.filter(([, value]) => value != null && value !== "")).toString();
}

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

/** Changes the present view by a step that Back undoes. */
export const go = (changes) => (location.hash = linkWith(changes));

/** Puts what is on screen into the address, without adding to the browser's history. */
export const record = (changes) => history.replaceState(null, "", linkWith(changes));

export function change(changes) {
  record(changes);
  refresh();
}
