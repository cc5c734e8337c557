"""The A/B simulator."""

from typing import Annotated, Literal

from cyclopts import Parameter, validators
from rich.console import Console
from rich.table import Table

from .output import Json, Seed, progress, report


def simulate(
    *,
    experiment: Literal["seed", "content"] | None = None,
    seeds: Annotated[int, Parameter(validator=validators.Number(gte=2, lte=1000))] = 5,
    first_seed: Seed = 0,
    items: Annotated[int, Parameter(validator=validators.Number(gte=100, lte=1_000_000))] = 3000,
    listeners: Annotated[int, Parameter(validator=validators.Number(gte=50, lte=100_000))] = 1000,
    visits: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=10_000_000))] = 5000,
    days: Annotated[float, Parameter(validator=validators.Number(gt=0, lte=3650))] = 14,
    json: Json = False,
) -> None:
    """Run A/B experiments on a genre shelf with simulated listeners: the seed bandit, and the content bandit.

    Parameters
    ----------
    experiment
        Only this one.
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
    from ..offline.simulator import experiments

    chosen: list[experiments.Experiment] = [experiment] if experiment else list(experiments.ARMS)
    world = experiments.World(items, listeners, visits, days)
    with progress("Simulating", seeds * experiments.runs_per_seed(chosen)) as advance:
        result = experiments.simulate(chosen, world, list(range(first_seed, first_seed + seeds)), advance)
    if json:
        report(result, as_json=True)
        return

    def lift(interval: experiments.Interval | None) -> str:
        return f"\n{interval.value:+.1%}\n[{interval.low:+.1%}, {interval.high:+.1%}]" if interval else ""

    for name, arms in result.experiments.items():
        title = f"Simulated {name} experiment: lifts with 95% intervals over {seeds} seeds"
        table = Table("arm", "users with a play", "plays per user", "consistency", title=title, show_lines=True)
        for arm in arms:
            users, plays = f"{arm.users_with_a_play:.1%}", f"{arm.plays_per_user:.2f}"
            consistency = "" if arm.decision_consistency is None else f"{arm.decision_consistency:.0%}"
            table.add_row(arm.arm, users + lift(arm.users_lift), plays + lift(arm.plays_lift), consistency)
        Console(markup=False).print(table)
