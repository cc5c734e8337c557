"""Decisions that this worker has served and whose shard has not yet read them from the journal.

A request with `after`, or for a template with `repeat_after`, may come that soon.
"""

from collections import deque
from collections.abc import Callable

import msgspec

from ..models.decision import Decision
from ..models.habits import with_served
from ..models.visit import UserState
from ..schemas.config import Config

_KEPT_S, _MOST = 60.0, 50_000
_SWEEP_INTERVAL_S = 0.02


class Recent:
    """`is_pending` says whether a decision's shard is on this worker and lacks it."""

    def __init__(self, config: Config, is_pending: Callable[[Decision], bool]) -> None:
        self.by_id: dict[str, Decision] = {}
        self._order: deque[Decision] = deque()
        self._by_user: dict[str | None, deque[Decision]] = {}
        self._away_s = config.remembered_s
        self._is_pending = is_pending
        self._swept_at = 0.0

    def add(self, decision: Decision) -> None:
        if abs(decision.time - self._swept_at) > _SWEEP_INTERVAL_S:
            self._sweep(decision.time)
        self._order.append(decision)
        self.by_id[decision.id] = decision
        if decision.user and decision.template in self._away_s:
            self._by_user.setdefault(decision.user, deque()).append(decision)

    def completed(self, user: str | None, state: UserState) -> UserState:
        for decision in self._by_user.get(user, ()):
            state = msgspec.structs.replace(
                state, served=with_served(state.served, decision, self._away_s[decision.template])
            )
        return state

    def _sweep(self, now: float) -> None:
        order, self._swept_at = self._order, now
        while order and (len(order) >= _MOST or order[0].time < now - _KEPT_S or not self._is_pending(order[0])):
            self._forget(order.popleft())

    def _forget(self, decision: Decision) -> None:
        del self.by_id[decision.id]
        if decision.user and decision.template in self._away_s:
            self._by_user[decision.user].popleft()
            if not self._by_user[decision.user]:
                del self._by_user[decision.user]
