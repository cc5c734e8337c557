// What one template has earned and learned.

import { bars, line } from "./charts.js";
import { brief, choice, field, figures, grid, html, note, panel, percent, signed, whole } from "./parts.js";
import { call } from "./service.js";

const WEIGHTS_SHOWN = 12;
const PLACES_SHOWN = 10;
export const SPANS = ["15m", "1h", "6h", "24h"];

function weightBars(weights) {
  const rows = Object.entries(weights).filter(([name]) => name !== "bias").map(([name, one]) => [name, one.mean, 2 * one.sd]);
  const strongest = rows.sort((one, other) => Math.abs(other[1]) - Math.abs(one[1])).slice(0, WEIGHTS_SHOWN);
  return [bars(strongest, signed), note(`The strongest of ${rows.length}, with two deviations to either side.`)];
}

export async function learningView(root) {
  const template = choice("template", (await call("v1/declared")).templates);
  const [span, body] = [choice("last", SPANS), html("div")];
  let known;

  async function refresh(status = known) {
    known = status;
    const name = template.value;
    const [learned, timeline] = await Promise.all([
      call(`v1/templates/${encodeURIComponent(name)}/weights`), call(`v1/timeline?last=${span.value}`)]);
    const [totals, seeds] = [status.stats.templates[name], status.stats.seeds[name]];
    const rates = timeline.impressions[name].map((seen, at) => (seen > 0 ? timeline.rewards[name][at] / seen : null));
    const places = learned.position_bias.whole_shelf.slice(0, PLACES_SHOWN).map((bias, at) => [`place ${at + 1}`, bias]);
    body.replaceChildren(
      figures({
        "Items seen": whole(totals?.impressions ?? 0),
        Reward: whole(totals?.reward ?? 0),
        "Reward per item": brief(totals?.impressions ? totals.reward / totals.impressions : null),
        "Decision consistency": percent(seeds?.choices ? seeds.consistency : null),
      }),
      grid(
        panel("Reward per item seen", line(timeline.times, rates)),
        panel("Share of each source", bars(Object.entries(learned.source_shares), percent, { upTo: 1 }),
          note("Of the items looked at. Several sources may offer the same one.")),
        panel("Weights for items", weightBars(learned.weights)),
        learned.seed_weights && panel("Weights for seeds", weightBars(learned.seed_weights)),
        panel("Position bias", bars(places, percent), note("How often a place is looked at, against the first."))));
  }

  root.append(html("div", { class: "controls", onchange: () => refresh() }, field("Template", template), field("Last", span)), body);
  return refresh;
}
