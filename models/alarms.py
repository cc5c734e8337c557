"""Alarms, from samples of the whole service's running totals."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec

from ..schemas.answers import Ledger
from ..schemas.operations import Alarm, AlarmName

WINDOW_S = 300.0
_STALE_AFTER_S, _PAUSED_TOO_LONG_S, _MOST_LAG_S = 900.0, 3600.0, 30.0
_FEWEST, _FEWEST_SERVED = 20, 50
_MOST_UNJOINED, _MOST_REJECTED = 0.25, 0.05
_FIRES_BELOW, _CLEARS_ABOVE = 0.5, 0.7  # of the usual rate; a day's own swing stays above
_USUAL_HALF_LIFE_S = 86_400.0
_SLOTS_PER_SAMPLE = 2000


class Traffic(msgspec.Struct, array_like=True):
    """Shelves `served`, and of their slots: those seen, with a positive reward, and of these with no impression."""

    served: int = 0
    seen: int = 0
    successes: int = 0
    unreported: int = 0
    reward: float = 0.0


class Sample(NamedTuple):
    time: float
    ledger: Ledger
    traffic: dict[str, Traffic]
    paused_since: float | None = None
    lag_s: float = 0.0

    def since(self, earlier: "Sample", name: str, template: str | None = None) -> Any:
        """The growth of a count of the ledger, or of one template's traffic, or of all."""

        def count(sample: Sample) -> float:
            if hasattr(sample.ledger, name):
                return getattr(sample.ledger, name)
            return sum(getattr(one, name) for its, one in sample.traffic.items() if template in (None, its))

        return count(self) - count(earlier)


class _Rewards:
    """ADWIN finds where one template's rate of successes last changed, and the rate since is set against the usual."""

    def __init__(self, so_far: Traffic, detector: Any) -> None:
        self._detector = detector
        self._seen, self._successes = float(so_far.seen), float(so_far.successes)
        self._owed = 0.0
        self.is_low = False

    def add(self, seen: int, successes: int, elapsed_s: float) -> None:
        """It gets single slots, since it finds a change in means far later. Of very many, a share."""
        fed = min(seen, _SLOTS_PER_SAMPLE)
        self._owed += successes * (fed / seen if seen > 0 else 1)  # a click may come a sample after its impression
        due, was = min(fed, max(0, int(self._owed))), 0
        for slot in range(1, fed + 1):
            self._detector.update(float((now := slot * due // fed) > was))
            was = now
        self._owed -= due
        expected, found = self.usual * self._detector.width, self._detector.total
        if self.is_low:
            self.is_low = found < _CLEARS_ABOVE * expected
        else:
            self.is_low = found < _FIRES_BELOW * expected - 3 * math.sqrt(_FIRES_BELOW * expected)
        kept = 2 ** (-elapsed_s / _USUAL_HALF_LIFE_S)
        share = 0.02 if self.is_low else 1.0  # or a long incident would soon be the usual
        self._seen, self._successes = kept * self._seen + share * seen, kept * self._successes + share * successes

    @property
    def usual(self) -> float:
        return max(0.0, self._successes) / max(1.0, self._seen)

    @property
    def lately(self) -> float:
        return self._detector.estimation


class Alarms:
    """`new_detector` makes river's ADWIN, which is slow to import; until it is set, rewards are not watched."""

    def __init__(self) -> None:
        self.active: dict[tuple[AlarmName, str | None], Alarm] = {}
        self.samples: deque[Sample] = deque()
        self.new_detector: Callable[[], Any] | None = None
        self._rewards: dict[str, _Rewards] = {}

    def observe(self, sample: Sample) -> None:
        last = self.samples[-1] if self.samples else sample
        self.samples.append(sample)
        while len(self.samples) > 1 and self.samples[1].time <= sample.time - _STALE_AFTER_S:
            self.samples.popleft()
        for template in sample.traffic if self.new_detector else ():
            if template not in self._rewards and self.new_detector:
                self._rewards[template] = _Rewards(last.traffic.get(template, Traffic()), self.new_detector())
            growth = (sample.since(last, name, template) for name in ("seen", "successes"))
            self._rewards[template].add(*growth, sample.time - last.time)  # type: ignore[call-arg]
        since = {key: alarm.since for key, alarm in self.active.items()}
        self.active = {
            (name, template): Alarm(name, template, since.get((name, template), sample.time), message)
            for name, template, message in self._findings(sample)
        }

    def earlier(self) -> Sample:
        """The sample at the start of the window."""
        return next(one for one in self.samples if one.time >= self.samples[-1].time - WINDOW_S)

    def unjoined(self) -> tuple[int, int]:
        """In the window: feedback with no impression or decision, and that plus the other successes."""
        now, earlier = self.samples[-1], self.earlier()
        lost = max(0, now.since(earlier, "waiting") + now.since(earlier, "orphan"))
        return lost + max(0, now.since(earlier, "unreported")), lost + max(0, now.since(earlier, "successes"))

    def _findings(self, now: Sample) -> Iterator[tuple[AlarmName, str | None, str]]:
        for template, rewards in self._rewards.items():
            if rewards.is_low:
                yield (
                    "reward_drop",
                    template,
                    f"{rewards.lately:.2%} of its seen items succeed, and usually {rewards.usual:.2%}",
                )
        unjoined, feedback = self.unjoined()
        if unjoined >= max(_FEWEST, _MOST_UNJOINED * feedback):
            yield (
                "clicks_without_impressions",
                None,
                f"{unjoined} of {feedback} in five minutes had no impression or decision",
            )
        rejected, received = (now.since(self.earlier(), name) for name in ("rejected", "received"))
        if rejected >= max(_FEWEST, _MOST_REJECTED * received):
            yield "rising_rejects", None, f"{rejected} of {received} events in five minutes were rejected"
        oldest = self.samples[0]
        is_blind = now.since(oldest, "served") >= _FEWEST_SERVED and not now.since(oldest, "seen")
        if now.paused_since and now.time - now.paused_since > _PAUSED_TOO_LONG_S:
            yield "stale_model", None, f"learning has been paused for {(now.time - now.paused_since) / 3600:.1f} hours"
        elif is_blind and now.time - oldest.time >= _STALE_AFTER_S:
            yield (
                "stale_model",
                None,
                f"{now.since(oldest, 'served')} shelves were served in 15 minutes, and none was reported seen",
            )
        if now.lag_s > _MOST_LAG_S:
            yield "lag", None, f"events have waited {now.lag_s:.0f} s to be learned"
