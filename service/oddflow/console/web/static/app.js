// Chooses the view, keeps it fresh, and handles the keyboard.
// A view is {element, keys, load}: load(params, status) fetches, and gives back a function that draws.
// It may have `open(params)` too, which shows at once what needs no fetching.
import { Refusal, api, loadKinds } from "./api.js";
import { showLost, showStatus } from "./banner.js";
import "./clicks.js";
import { flowsView } from "./flows.js";
import { usesLocalTime } from "./format.js";
import { hostView } from "./host.js";
import { hostsView } from "./hosts.js";
import { incidentsView } from "./incidents.js";
import { sensorView } from "./sensor.js";
import { link, route } from "./state.js";
import { suppressionsView } from "./suppressions.js";
import { toast, undoLast } from "./toast.js";

const POLL_MS = 2000;
const tabs = new Map(Object.entries({
  incidents: incidentsView(), hosts: hostsView(), flows: flowsView(), suppressions: suppressionsView(), sensor: sensorView(),
}));
const oneHost = hostView();
const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
const tabName = () => (tabs.has(route().view) ? route().view : "incidents");
const currentView = () => (tabName() === "hosts" && route().params.address ? oneHost : tabs.get(tabName()));
let newest = 0;
let timer;
let place; // where the reader is: at a new one, the page starts from its top

function showFrame(view, status) {
  const { id, address, cursor } = route().params;
  const now = [tabName(), id, address, cursor].join();
  if (main.firstChild !== view.element) main.replaceChildren(view.element);
  if (now !== place) scrollTo(0, 0);
  place = now;
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === link(tabName()) ? "page" : null;
  const waiting = status.census.reduce((sum, each) => sum + (each.attention === "new" && each.severity !== "low" ? each.alerts : 0), 0);
  document.title = waiting ? `(${waiting}) oddflow` : "oddflow";
  byId("zone").textContent = usesLocalTime() ? "Local" : "UTC";
  showStatus(status, tabName());
}

async function update() {
  clearTimeout(timer);
  const [turn, view] = [++newest, currentView()];
  try {
    if (view.element.isConnected) view.open?.(route().params);
    const [status] = await Promise.all([api("status"), loadKinds()]);
    if (turn !== newest) return;
    const draw = await view.load(route().params, status);
    if (turn !== newest) return;
    showFrame(view, status);
    draw();
  } catch (error) {
    if (turn !== newest) return;
    if (error instanceof Refusal) showLost("The server refused:", error.message);
    else showLost("The server does not answer.", "What you see may be stale. Retrying.");
    console.warn(error);
  }
  timer = setTimeout(update, document.hidden ? 10 * POLL_MS : POLL_MS);
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (event.target.matches("input, select, textarea")) return event.key === "Escape" && event.target.blur();
  if (event.repeat && !"jk".includes(event.key)) return; // a held key must not judge a whole list
  const tabKeys = Object.fromEntries([...tabs.keys()].map((name, at) => [at + 1, () => (location.hash = link(name))]));
  const { element, keys } = currentView();
  const action = { ...tabKeys, "?": () => byId("keys").showModal(), u: undoLast, ...(element.isConnected && keys) }[event.key];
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
addEventListener("unhandledrejection", (event) => {
  toast(`That did not work: ${event.reason.message}`);
  if (event.reason instanceof Refusal) event.preventDefault(); // it is no fault of the page
});
for (const name of ["hashchange", "refresh", "resize", "visibilitychange"]) addEventListener(name, update);
applyTheme();
update();
