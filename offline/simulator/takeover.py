"""Lets a challenger rank a simulated template's items, and learn from every shelf that it served."""

import msgspec
import numpy as np

from ...models.bandits.moments import layout_width
from ...models.bandits.position import WHOLE_SHELF
from ...models.decision import Decision
from ...schemas.answers import Outcome
from ...streams.checkpoint import Checkpoint
from ...streams.engine import Engine
from ..evaluation.cases import Case, Cases
from ..evaluation.policies import Policy


class Takeover:
    """With no `challenger`, LinTS goes on."""

    def __init__(self, engine: Engine, template: str, challenger: str, rng: np.random.Generator) -> None:
        self._engine, self._template, self._challenger = engine, template, challenger
        self._rng = rng.spawn(1)[0]
        self._open: dict[str, Decision] = {}
        self._cases: list[Case] = []
        self._policy: Policy | None = None

    def served(self, name: str) -> None:
        if self._challenger and (decision := self._engine.shard.open_decision(name)):
            self._open[name] = decision

    def learn(self, checkpoint: Checkpoint) -> None:
        for name, raw in checkpoint.outcomes if self._challenger else ():
            decision, slots = self._open.pop(name), msgspec.json.decode(raw, type=Outcome).items
            if seen := [at for at, slot in enumerate(slots) if slot.seen]:
                x = np.frombuffer(decision.features, np.float32).reshape(-1, layout_width(decision.layout))[seen]
                bias, rewards = (
                    np.frombuffer(decision.bias).reshape(-1, 2)[seen, WHOLE_SHELF],
                    [slots[at].reward for at in seen],
                )
                places = np.arange(len(seen))
                self._cases.append(
                    Case(
                        decision.time,
                        decision.user,
                        x,
                        places,
                        places,
                        np.ones(len(seen)),
                        bias,
                        np.array(rewards),
                        bias,
                        len(seen),
                    )
                )
        if self._policy and self._cases:
            self._policy.learn(self._taken())

    def start(self) -> None:
        if self._challenger:
            from ..evaluation.challengers import challenger

            model = self._engine.model
            policy = self._policy = challenger(self._challenger, model.config.smallest_reward)
            policy.warm_up(self._taken(), self._rng)
            model.challengers[self._template] = lambda features, rng: policy.scores(features, None, rng)

    def _taken(self) -> Cases:
        cases, self._cases = self._cases, []
        return Cases.of(cases, self._engine.model.extractor.prior.layout)
