"""One shard's sums for experiments and shadow mode. They follow each event, and outlast the outcomes."""

import msgspec
import numpy as np

from ..models.decision import Decision
from ..models.experiments.sums import LEVEL, PAGE, SEGMENT, SHELF, Sums, add, added, key_in, shadow_name, shadowed
from .checkpoint import SUMS, TRIALS, Changes
from .slots import OpenDecision, examined_in
from .users import Users

_MOST_SEGMENTS, _OTHER_SEGMENTS = 50, "(other)"
_TRIALS_PER_USER = 16
_SHADOW_DAYS, _DAY_S = 90, 86_400
_DEEPEST_LEVEL = 3


class _Trial(msgspec.Struct, array_like=True):
    """A user in an experiment. `successes` are by template."""

    arm: str
    segment: str
    successes: dict[str, int] = {}


decode_trials = msgspec.msgpack.Decoder(dict[str, _Trial]).decode
decode_sums = msgspec.msgpack.Decoder(Sums).decode


class Trials:
    """A user counts from their first shelf. A success is a slot whose reward is positive."""

    def __init__(self, users: Users, stored: dict[str, bytes]) -> None:
        self._users = users
        self._sums = {name: decode_sums(sums) for name, sums in stored.items()}
        self._changed: set[str] = set()

    def served(self, decision: Decision) -> None:
        trials, is_new = self._of(decision), False
        for name, (arm, segment) in (decision.trials or {}).items():
            if name not in trials:
                trials[name], is_new = _Trial(arm, segment and self._admitted(name, arm, segment)), True
                for scope in _page_scopes(trials[name]):
                    self._add(name, key_in(arm, *scope), [1, 0, 0, 0])
            self._add(name, key_in(arm, SHELF, decision.template), [0, 0, 0, 0])
            self._add_level(name, arm, decision, [1, 0])
        if is_new:
            self._store(decision, dict(list(trials.items())[-_TRIALS_PER_USER:]))

    def succeeded(self, decision: Decision, change: int, shelf_change: int) -> None:
        """A negative action takes a success back. `shelf_change` is that of whether the shelf has any."""
        trials = self._of(decision)
        for name in trials.keys() & (decision.trials or {}).keys():
            trial = trials[name]
            on_shelf, on_page = trial.successes.get(decision.template, 0), sum(trial.successes.values())
            if on_shelf + change < 0:  # the user was forgotten in between
                continue
            for scope, before in (
                ((SHELF, decision.template), on_shelf),
                *((one, on_page) for one in _page_scopes(trial)),
            ):
                after = before + change
                self._add(
                    name, key_in(trial.arm, *scope), [0, (after > 0) - (before > 0), change, after**2 - before**2]
                )
            trial.successes[decision.template] = on_shelf + change
            self._add_level(name, trial.arm, decision, [0, shelf_change])
            self._store(decision, trials)

    def closed(self, opened: OpenDecision) -> None:
        decision = opened.decision
        if decision.shadow and len(seen := np.flatnonzero(bias := examined_in(opened))):
            ranks, rewards = np.frombuffer(decision.shadow, np.float32), np.frombuffer(opened.slots.rewards)
            name = shadow_name(decision.template)
            self._add(name, str(int(decision.time // _DAY_S)), shadowed(ranks[seen], bias[seen], rewards[seen]))
            if len(days := self._sums[name]) > _SHADOW_DAYS:
                del days[min(days, key=int)]

    def restore(self, name: str, stored: bytes) -> None:
        self._sums[name] = added([self._sums.get(name, {}), decode_sums(stored)])
        self._changed.add(name)

    def take_changes(self) -> Changes:
        changed, self._changed = self._changed, set()
        return {SUMS + name: msgspec.msgpack.encode(self._sums[name]) for name in changed}

    def _of(self, decision: Decision) -> dict[str, _Trial]:
        stored = self._users.tables[TRIALS].get(decision.user or "")
        return decode_trials(stored) if stored else {}

    def _store(self, decision: Decision, trials: dict[str, _Trial]) -> None:
        self._users.put(TRIALS, decision.user or "", msgspec.msgpack.encode(trials))

    def _admitted(self, name: str, arm: str, segment: str) -> str:
        sums = self._sums.get(name, {})
        has_room = (
            key_in(arm, SEGMENT, segment) in sums
            or sum(key.startswith(key_in(arm, SEGMENT, "")) for key in sums) < _MOST_SEGMENTS
        )
        return segment if has_room else _OTHER_SEGMENTS

    def _add_level(self, name: str, arm: str, decision: Decision, values: list[float]) -> None:
        if decision.seed_level:
            self._add(
                name, key_in(arm, LEVEL, decision.template, str(min(decision.seed_level, _DEEPEST_LEVEL))), values
            )

    def _add(self, name: str, key: str, values: list[float]) -> None:
        sums = self._sums.setdefault(name, {})
        if any(values) or key not in sums:
            add(sums, key, values)
            self._changed.add(name)


def _page_scopes(trial: _Trial) -> list[tuple[str, ...]]:
    return [(PAGE,), (SEGMENT, trial.segment)] if trial.segment else [(PAGE,)]
