// Where events are, and which were refused.

import { bars, line } from "./charts.js";
import { SPANS } from "./learning.js";
import { brief, choice, field, figures, grid, html, moment, panel, percent, table, whole } from "./parts.js";
import { call } from "./service.js";

const LETTERS_SHOWN = 10;

export async function streamsView(root) {
  const [span, body] = [choice("last", SPANS), html("div")];
  root.append(html("div", { class: "controls" }, field("Last", span)), body);
  return async (status) => {
    const [timeline, refused] = await Promise.all([call(`v1/timeline?last=${span.value}`), call("v1/dead-letters")]);
    const { received, ...states } = status.stats.ledger;
    const letters = refused.dead_letters.sort((one, other) => other.time - one.time).slice(0, LETTERS_SHOWN);
    body.replaceChildren(
      figures({
        "Events a second": brief(status.events_per_second),
        Received: whole(received),
        "Join rate": percent(status.join_rate),
        "Longest lag": `${Math.max(0, ...status.lags.map((one) => one.seconds)).toFixed(1)} s`,
      }),
      grid(
        panel("Events a second", line(timeline.times, timeline.events_per_second)),
        panel("The ledger", bars(Object.entries(states), whole)),
        panel("Lag by partition", bars(status.lags.map((one) => [one.source, one.seconds]), (lag) => `${lag.toFixed(1)} s`, { upTo: 5 })),
        panel("Workers", table(["worker", "shards"], status.workers.map((one) => [one.address ?? "this one", one.shards.join(", ")])))),
      panel("Dead letters", table(["time", "from", "reason", "event"],
        letters.map((one) => [moment(one.time), one.source, one.reason, html("code", {}, one.event.slice(0, 200))]),
        "No event has been rejected.")));
  };
}
