"""The A/B simulator."""

from typing import Annotated, Literal

from cyclopts import Parameter, validators

from .documents import Html, Section, lift, publish
from .output import Json, Seed, check_output, progress


def simulate(
    *,
    experiment: Literal["seed", "content", "challengers"] | None = None,
    seeds: Annotated[int, Parameter(validator=validators.Number(gte=2, lte=1000))] = 5,
    first_seed: Seed = 0,
    items: Annotated[int, Parameter(validator=validators.Number(gte=100, lte=1_000_000))] = 3000,
    listeners: Annotated[int, Parameter(validator=validators.Number(gte=50, lte=100_000))] = 1000,
    visits: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=10_000_000))] = 5000,
    days: Annotated[float, Parameter(validator=validators.Number(gt=0, lte=3650))] = 14,
    html: Html = None,
    json: Json = False,
) -> None:
    """Run A/B experiments on a genre shelf with simulated listeners: the seed bandit, and the content bandit.

    Parameters
    ----------
    experiment
        Only this one. With challengers, neural LinTS and a ranking network stand against LinTS.
    seeds
        How many worlds to generate. The confidence intervals are over them.
    first_seed
        The number of the first world.
    items
        In each world's catalogue.
    listeners
        In each world.
    visits
        To each arm.
    days
        Over which the visits are spread.
    """
    check_output("--html", html, ())
    from ..offline.simulator import experiments
    from ..offline.training.fitting import require_libraries

    if experiment == "challengers":
        require_libraries()

    chosen: list[experiments.Experiment] = [experiment] if experiment else ["seed", "content"]
    world = experiments.World(items, listeners, visits, days)
    with progress("Simulating", seeds * experiments.runs_per_seed(chosen)) as advance:
        result = experiments.simulate(chosen, world, list(range(first_seed, first_seed + seeds)), advance)
    sections = []
    for name, arms in result.experiments.items():
        header = "arm", "users with a play", "lift", "plays per user", "lift", "consistency"
        rows = [
            [
                *(
                    arm.arm,
                    f"{arm.users_with_a_play:.1%}",
                    lift(arm.users_lift),
                    f"{arm.plays_per_user:.2f}",
                    lift(arm.plays_lift),
                ),
                "" if arm.decision_consistency is None else f"{arm.decision_consistency:.0%}",
            ]
            for arm in arms
        ]
        title, plotted = f"Simulated {name} experiment", [(f"{arm.arm}: users", arm.users_lift) for arm in arms]
        sections.append(Section(title, header, rows, [f"Lifts have 95% intervals over {seeds} seeds."], plotted, True))
    publish(result, "Simulated experiments", sections, json, html)
