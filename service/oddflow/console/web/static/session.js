// Signing in. The key is kept in localStorage, which belongs to this port alone: a cookie would go to every port.

function takeKeyFromLink() {
  const key = location.hash.match(/^#token=([\w-]+)$/)?.[1];
  if (!key) return;
  localStorage.signIn = key;
  history.replaceState(null, "", location.pathname);
}

export async function signedFetch(url, options = {}) {
  const key = localStorage.signIn;
  if (!key) return fetch(url, options);
  const answer = await fetch(url, { ...options, headers: { ...options.headers, Authorization: `Bearer ${key}` } });
  if (answer.status !== 401) return answer;
  // The key is that of an earlier run. This server may want a password, which the browser sends only in its place.
  if (localStorage.signIn === key) delete localStorage.signIn;
  return signedFetch(url, options);
}

/** A link cannot carry the key, so its file is fetched and then saved. */
async function download(event) {
  const link = event.target.closest("a[download]");
  if (!link || !localStorage.signIn || !link.href.startsWith(`${location.origin}/`)) return;
  event.preventDefault();
  const answer = await signedFetch(link.href);
  if (!answer.ok) throw new Error((await answer.json()).detail);
  const name = answer.headers.get("Content-Disposition")?.match(/filename="?([^";]+)/)?.[1] ?? link.download;
  const href = URL.createObjectURL(await answer.blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

takeKeyFromLink();
addEventListener("hashchange", takeKeyFromLink);
addEventListener("click", download);
