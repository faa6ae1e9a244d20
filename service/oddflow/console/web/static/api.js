// Asking the server.
import { signedFetch } from "./session.js";
import { queryString, refresh } from "./state.js";

const RETRY_MS = 3000; // after a slow question has failed
let writes = 0;

export class Refusal extends Error {
  constructor(status, detail) {
    super(Array.isArray(detail) ? [detail[0].loc[1], detail[0].msg].filter(Boolean).join(": ") : detail);
    this.status = status;
  }
}

export async function api(path, { method = "GET", query = {}, body } = {}) {
  const url = new URL(path, location.origin + location.pathname);
  url.search = queryString(query);
  const sent = body && { body: JSON.stringify(body), headers: { "Content-Type": "application/json" }, keepalive: true };
  const answer = await signedFetch(url, { method, signal: AbortSignal.timeout(30000), ...sent });
  if (!["GET", "HEAD"].includes(method)) writes += 1;
  if (answer.ok) return method === "HEAD" || answer.status === 204 || answer.json();
  const { detail } = await answer.json().catch(() => ({ detail: `${answer.status} ${answer.statusText}` }));
  throw new Refusal(answer.status, detail);
}

/** For `catch`: a refusal becomes a value, and a lost server stays an error. */
export const refusal = (error) => (error instanceof Refusal ? { problem: error } : Promise.reject(error));

export const alertPath = (id) => `alerts/${encodeURIComponent(id)}`;

/**
 * For a question that may take seconds, which must neither hold up drawing nor be asked at every poll.
 * Gives a function of the question's key and of how to ask it. That returns {value} or {problem} at once, or while
 * the answer is on its way {earlier}, the value of the key before. The page is redrawn when it comes.
 */
export function slowQuestion() {
  let asked = { answer: {} };
  return function ask(key, fetchIt, freshMs = Infinity) {
    const name = JSON.stringify(key);
    if (asked.name !== name) asked = { name, answer: { earlier: asked.answer.value }, time: -Infinity };
    const own = asked;
    const isOld = Date.now() - own.time >= (own.answer.problem ? RETRY_MS : freshMs) || own.writes !== writes;
    if (isOld && !own.pending) {
      Object.assign(own, { pending: true, writes });
      fetchIt().then((value) => ({ value }), (problem) => ({ problem })).then((answer) => {
        // What is on screen outlasts a lost server, which the banner tells of.
        const isLost = own.answer.value && answer.problem && !(answer.problem instanceof Refusal);
        Object.assign(own, { pending: false, time: Date.now(), answer: isLost ? own.answer : answer });
        if (own === asked) refresh();
      });
    }
    return own.answer;
  };
}

/** What the server says of each kind of alert, by name. It is filled before any view is drawn. */
export const kinds = new Map();

export async function loadKinds() {
  if (!kinds.size) for (const kind of await api("kinds")) kinds.set(kind.name, kind);
}
