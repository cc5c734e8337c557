// A line over time, and rows of bars.

import { brief, html, note, svg } from "./parts.js";

const clock = (seconds) => new Date(1000 * seconds).toLocaleTimeString();

/** Null values are left out. */
export function line(times, values, format = brief) {
  const points = times.map((time, at) => [time, values[at]]).filter(([, value]) => value != null);
  if (points.length < 2) return note("Nothing to draw yet.");
  const [start, end] = [points[0][0], points.at(-1)[0]];
  const low = Math.min(0, ...points.map(([, value]) => value));
  const high = Math.max(0, ...points.map(([, value]) => value));
  const y = (value) => 98 - (96 * (value - low)) / (high - low || 1);
  const path = points.map(([time, value]) => `${(100 * (time - start)) / (end - start)},${y(value)}`).join(" ");
  const label = `From ${format(points[0][1])} to ${format(points.at(-1)[1])}`;
  return html("div", { class: "line" },
    html("div", { class: "y" }, html("span", {}, format(high)), html("span", {}, format(low))),
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
      svg("polygon", { points: `0,${y(0)} ${path} 100,${y(0)}` }), svg("polyline", { points: path })),
    html("div", { class: "x" }, html("span", {}, clock(start)), html("span", {}, clock(end))));
}

/** Rows of [name, value, margin]. A margin is drawn to either side of its value. The scale reaches at least `upTo`. */
export function bars(rows, format = brief, { ifEmpty = "Nothing to draw yet.", upTo = 0 } = {}) {
  if (!rows.length) return note(ifEmpty);
  const ends = rows.flatMap(([, value, margin = 0]) => [value - margin, value + margin]);
  const low = Math.min(0, ...ends);
  const range = Math.max(upTo, ...ends) - low || 1;
  const span = (kind, from, to) =>
    html("i", { class: kind, style: { left: `${(100 * (from - low)) / range}%`, width: `${(100 * (to - from)) / range}%` } });
  return html("div", { class: "bars" }, rows.map(([name, value, margin]) => [
    html("span", { title: name }, name),
    html("div", {}, span(value < 0 ? "down" : "up", Math.min(0, value), Math.max(0, value)),
      margin ? span("margin", value - margin, value + margin) : null),
    html("b", {}, format(value)),
  ]));
}
