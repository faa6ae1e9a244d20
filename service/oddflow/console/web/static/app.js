// Chooses the view, keeps it fresh, and handles the keyboard.
// A view is {element, keys, load}: load(params, status) fetches, and gives back a function that draws.
import { fill, h, toast, undoLast } from "./dom.js";
import { title, usesLocalTime, visible } from "./format.js";
import { hostsView } from "./hosts.js";
import { incidentsView } from "./incidents.js";
import { pulse, sensorView } from "./sensor.js";
import { Refusal, api, link, loadKinds, route } from "./state.js";
import { suppressionsView } from "./suppressions.js";

const POLL_MS = 2000;
const views = new Map(
  Object.entries({ incidents: incidentsView(), hosts: hostsView(), suppressions: suppressionsView(), sensor: sensorView() }),
);
const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
const viewName = () => (views.has(route().view) ? route().view : "incidents");
let newest = 0;
let timer;

function showHealth([tone, words], problems) {
  byId("pulse").className = tone;
  byId("pulse").textContent = visible(words);
  byId("banner").hidden = !problems.length;
  fill(byId("banner"), problems.map(([what, why]) => h("p", {}, h("strong", {}, what), " ", visible(why))));
}

async function update() {
  clearTimeout(timer);
  const [turn, name] = [++newest, viewName()];
  try {
    const [status] = await Promise.all([api("status"), loadKinds()]);
    const draw = await views.get(name).load(route().params, status);
    if (turn !== newest) return;
    if (main.firstChild !== views.get(name).element) main.replaceChildren(views.get(name).element);
    for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === link(name) ? "page" : null;
    const waiting = status.census.reduce((sum, each) => sum + (each.attention === "new" && each.severity !== "low" ? each.alerts : 0), 0);
    document.title = waiting ? `(${waiting}) oddflow` : "oddflow";
    byId("zone").textContent = usesLocalTime() ? "Local" : "UTC";
    showHealth(pulse(status), Object.entries(status.failing).map(([part, why]) => [`${title(part)} is failing:`, why]));
    draw();
  } catch (error) {
    if (turn !== newest) return;
    const problem = error instanceof Refusal ? ["The server refused:", error.message] : ["The server does not answer.", "What you see may be stale. Retrying."];
    showHealth(["bad", "Disconnected"], [problem]);
    console.warn(error);
  }
  timer = setTimeout(update, document.hidden ? 10 * POLL_MS : POLL_MS);
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (event.target.matches("input, select")) return event.key === "Escape" && event.target.blur();
  if (event.repeat && !"jk".includes(event.key)) return; // a held key must not judge a whole list
  const tabs = Object.fromEntries([...views.keys()].map((name, at) => [at + 1, () => (location.hash = link(name))]));
  const action = { ...tabs, "?": () => byId("keys").showModal(), u: undoLast, ...views.get(viewName()).keys }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.theme ?? "";
}

byId("theme").onclick = () => {
  const dark = localStorage.theme ? localStorage.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = dark ? "light" : "dark";
  applyTheme();
};
byId("zone").onclick = () => {
  localStorage.zone = usesLocalTime() ? "utc" : "local";
  update();
};
byId("help").onclick = () => byId("keys").showModal();
addEventListener("keydown", onKey);
addEventListener("unhandledrejection", (event) => toast(`That did not work: ${event.reason.message}`));
for (const name of ["hashchange", "refresh", "resize", "visibilitychange"]) addEventListener(name, update);
applyTheme();
update();
