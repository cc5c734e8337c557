"""What the service reports of experiments and of shadow mode."""

import msgspec


class Interval(msgspec.Struct):
    """A value with its 95% confidence interval."""

    value: float
    low: float
    high: float


class Metrics(msgspec.Struct):
    """Over `users`. A lift is relative to the control, and null until both have had enough successes."""

    users: int
    users_with_success: float
    successes_per_user: float
    users_lift: Interval | None = None
    successes_lift: Interval | None = None


class Spread(msgspec.Struct):
    """Of the lift in users with a success, across the segments that have one."""

    lowest: float
    highest: float
    deviation: float


class SeedLevel(msgspec.Struct):
    """`level` is 1, 2, or 3 for any deeper. `relative_success` is against level 1."""

    template: str
    level: int
    share: float
    success_rate: float
    relative_success: float | None


class ArmReport(msgspec.Struct):
    """`shelves` are over all users of the arm, also those who never got that shelf. `segments` are of the page."""

    arm: str
    expected_share: float
    page: Metrics
    shelves: dict[str, Metrics]
    segments: dict[str, Metrics]
    spread: Spread | None
    seed_levels: list[SeedLevel]
    verdict: str


class ExperimentReport(msgspec.Struct):
    """A `sample_ratio_p` below 0.001 means that users are missing from an arm."""

    experiment: str
    control: str
    segment: str | None
    sample_ratio_p: float
    sample_ratio_ok: bool
    arms: list[ArmReport]


class ShadowReport(msgspec.Struct):
    """`reward_lift` is that of our order over the logged one, corrected for position. NDCG is not corrected."""

    template: str
    lists: int
    lists_with_reward: int
    reward_lift: Interval | None
    ndcg_at_10: float | None
    logged_ndcg_at_10: float | None
    verdict: str


class LiveReport(msgspec.Struct):
    experiments: list[ExperimentReport]
    shadows: list[ShadowReport]
