// The sensor's health.
import { api, slowQuestion } from "./api.js";
import { fill, h } from "./dom.js";
import { bytes, duration, number, percent, period, title, visible, whole } from "./format.js";
import { card, empty, meter, missing, table, tile } from "./widgets.js";

function sensorCards(sensor, shed) {
  const ignored = Object.entries(sensor.ignored).map(([reason, count]) => [title(reason), whole(count)]);
  const waiting = Math.max(0, sensor.read - Object.values(sensor.ignored).reduce((sum, count) => sum + count, sensor.used));
  const warmUp = Object.entries(sensor.warm_up).map(([stage, share]) => [title(stage), meter(share), share < 1 ? percent(share) : "Ready"]);
  const longest = Math.max(...Object.values(sensor.stage_seconds)) || 1;
  const stages = Object.entries(sensor.stage_seconds).map(([stage, seconds]) =>
    [title(stage), meter(seconds / longest), `${number(seconds)} s`, whole(sensor.failures[stage] ?? 0)]);
  const tables = Object.keys({ ...sensor.tables, ...shed }).map((name) =>
    [title(name), name in sensor.tables ? whole(sensor.tables[name]) : "", whole(shed[name] ?? 0)]);
  return [
    ...(sensor.exporters.length ? [card("Exporters", "Gaps in the sequence numbers are datagrams lost on the way.",
      table(["Address", "Sends", "Heard", "Records", "Gaps"], sensor.exporters.map((each) =>
        [each.address, each.formats.join(", "), `${duration(each.silence_seconds * 1000)} ago`, whole(each.records), whole(each.gaps)]),
      { numeric: [3, 4] }))] : []),
    card("Warm-up", "Known attacks are named from the first packet. These stages first learn what is usual.",
      table(["Stage", "", "Learned"], warmUp, { numeric: [2] })),
    card("Local networks", "Uploads that leave them can be exfiltration. The setting local_networks overrides them.",
      table(["Network", "Known as"], Object.entries(sensor.local_networks).map(([network, known]) => [network, title(known)]))),
    card("Packets", "Every packet is used, or ignored for a reason.",
      table(["", "Count"], [["Used", whole(sensor.used)], ...ignored, ...(waiting ? [["Still being measured", whole(waiting)]] : [])], { numeric: [1] })),
    card("Stages", "Where the time goes.", table(["Stage", "", "Time", "Errors"], stages, { numeric: [2, 3] })),
    card("Tables", "Each sheds what is of least use. If one is too small for this site, a warning above says what can be missed.", table(["Table", "Entries", "Shed"], tables, { numeric: [1, 2] })),
  ];
}

function sensorTiles(sensor) {
  const clock = sensor.clock ? period(sensor.clock, sensor.clock) : "";
  const lost = `${percent(sensor.dropped / (sensor.dropped + sensor.read || 1))} of packets, by the kernel`;
  return [
    tile("Packets read", whole(sensor.read), `from ${visible(sensor.source)}`),
    tile("Dropped", whole(sensor.dropped), lost, sensor.dropped ? "high" : ""),
    tile("Flows", whole(sensor.flows), `${whole(sensor.tables.flows)} open`),
    sensor.live ? tile("Lag", duration(sensor.lag_seconds * 1000), "behind the wall clock") : tile("Replay", title(sensor.phase), clock),
  ];
}

function clusterCards(members) {
  const rows = (role, cells) => members.filter((each) => each.role === role)
    .map(({ name, silence_seconds, figures }) => [visible(name), `${duration(silence_seconds * 1000)} ago`, ...cells(figures).map((count) => whole(count ?? 0))]);
  return [
    card("Sensors", "A silent one holds nobody up for long.",
      table(["Sensor", "Heard", "Packets", "Dropped", "Rows shed"], rows("sensor", (f) => [f.packets, f.packets_dropped, f.shed_rows]), { numeric: [2, 3, 4] })),
    card("Partitions", "Lag is the messages that wait in Kafka.",
      table(["Partition", "Heard", "Lag", "Rows", "Late"], rows("partition", (f) => [f.lag_messages, f.rows, f.late_rows]), { numeric: [2, 3, 4] })),
  ];
}

function historyCard({ value, problem }) {
  if (!value) return card("History", null, missing(problem));
  if (!value.enabled) return card("History", null, empty("History is off", "No flows are stored, so hosts have no peers or services."));
  const span = value.since ? period(value.since, value.until) : "Nothing yet";
  return card("History", "The oldest flows make room for new ones.",
    table(["Covers", "Flows", "On disk"], [[span, whole(value.flows), bytes(value.bytes)]], { numeric: [1, 2] }));
}

export function sensorView() {
  const element = h("div", { class: "page" });
  const askHistory = slowQuestion();

  function draw({ sensor, failing, shed, notifiers, members }) {
    const destinations = Object.entries(notifiers).filter(([name]) => name !== "console")
      .map(([name, sent]) => [name, visible(failing[`notifier ${name}`] ?? "Working"), whole(sent)]);
    const none = empty("Nothing leaves this machine", "Add ", h("code", {}, "--alertmanager"), ", ", h("code", {}, "--notify"), " or ", h("code", {}, "--eve-file"), " to be told of incidents.");
    fill(
      element,
      h("div", { class: "page-head" }, h("h1", { class: "grow" }, "Sensor"), h("a", { href: "metrics" }, "Metrics"), h("a", { href: "docs" }, "API")),
      sensor && h("div", { class: "tiles" }, sensorTiles(sensor)),
      h("div", { class: "columns" },
        sensor ? sensorCards(sensor, shed) : members.length ? clusterCards(members) : card("Capture", "", empty("Not capturing", "This process only serves what is stored.")),
        historyCard(askHistory("stored", () => api("flows/stored"), 5000)),
        card("Notifiers", "What cannot be delivered waits in the store.", destinations.length ? table(["Notifier", "State", "Sent"], destinations, { numeric: [2] }) : none)),
    );
  }
  return { element, load: async (_, status) => () => draw(status), keys: {} };
}
