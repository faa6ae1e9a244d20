// Where the timeline draws each incident, so that none covers another.

export const LANES = 4;
const MOST_NAMED = 15; // with more incidents than this, names beside the short ones would crowd the rest out
const [NARROWEST, CROWD_WIDTH] = [9, 34]; // pixels
const nameWidth = (alert) => 6.5 * alert.kind.length + 10;

/** If not all find room, the first listed get it, and the last lane counts the rest in `crowds`. */
export function arrange(alerts, x, right) {
  const spans = alerts.map((alert) => {
    const start = Math.min(x(Date.parse(alert.first_seen)), right - NARROWEST);
    return { alert, start, end: Math.max(x(Date.parse(alert.last_seen)), start + NARROWEST) };
  });
  const mayName = alerts.length <= Math.min(MOST_NAMED, right / 80);
  const inTime = spans.toSorted((a, b) => a.start - b.start); // the order that needs the fewest lanes
  const whole = [mayName, false].map((names) => place(inTime, LANES, names, right)).find(({ left }) => !left.length);
  const { placed, left } = whole ?? place(spans, LANES - 1, false, right);
  for (const each of mayName ? placed : []) {
    const reach = each.end + nameWidth(each.alert);
    const isInTheWay = (other) => other.lane === each.lane && other.start > each.start && other.start < reach + 2;
    each.named ||= reach < right && !placed.some(isInTheWay) && "beside";
  }
  const cells = Map.groupBy(left, ({ start }) => Math.floor((right - start - 1) / CROWD_WIDTH));
  const crowds = [...cells].map(([cell, members]) => {
    const end = right - cell * CROWD_WIDTH;
    return { alerts: members.map(({ alert }) => alert), start: end - CROWD_WIDTH + 2, end, lane: LANES - 1 };
  });
  return { placed, crowds };
}

/** Each takes the first lane with room for it, and for its name if it can. */
function place(spans, lanes, mayName, right) {
  const [placed, left] = [[], []];
  const freeLane = (start, end) =>
    [...Array(lanes).keys()].find((lane) => !placed.some((each) => each.lane === lane && each.start < end + 2 && start < each.reach + 2));
  for (const span of spans) {
    const { alert, start, end } = span;
    const name = nameWidth(alert);
    const fits = end - start > name;
    const beside = !fits && mayName && end + name < right && freeLane(start, end + name) !== undefined;
    const reach = beside ? end + name : end;
    const lane = freeLane(start, reach);
    if (lane === undefined) left.push(span);
    else placed.push({ ...span, reach, lane, named: fits ? "inside" : beside && "beside" });
  }
  return { placed, left };
}
