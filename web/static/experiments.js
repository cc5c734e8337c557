// Experiments and shadow mode.

import { brief, html, lift, note, panel, percent, table, whole } from "./parts.js";
import { call } from "./service.js";

const interval = (one) => (one ? `${lift(one.value)} [${lift(one.low)}, ${lift(one.high)}]` : "–");

const experiment = (one) => panel(one.experiment,
  !one.sample_ratio_ok && html("p", { class: "notice bad" }, "Users are missing from an arm, so the lifts cannot be trusted."),
  table(["arm", "users", "with a success", "lift", "successes per user", "lift", "verdict"],
    one.arms.map(({ arm, page, verdict }) => [arm, whole(page.users), percent(page.users_with_success),
      interval(page.users_lift), brief(page.successes_per_user), interval(page.successes_lift), verdict])),
  note(`Lifts are over ${one.control}, with 95% intervals that hold however often they are read.`));

export async function experimentsView(root) {
  return async () => {
    const { experiments, shadows } = await call("v1/report");
    const none = panel("Experiments", note("None is running. Add one under [experiments] in the configuration."));
    root.replaceChildren(...(experiments.length ? experiments.map(experiment) : [none]),
      panel("Shadow mode", table(["template", "lists", "lift in reward", "NDCG@10", "as logged", "verdict"],
        shadows.map((one) => [one.template, whole(one.lists), interval(one.reward_lift), brief(one.ndcg_at_10),
          brief(one.logged_ndcg_at_10), one.verdict]),
        "No list of another ranker has been compared yet.")));
  };
}
