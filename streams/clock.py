"""The clock of reward windows. It follows intake, so that no window closes while its clicks are queued."""

TICK_INTERVAL_S = 1.0
_SILENCE_S = 300.0


class IntakeClock:
    """The time up to which every source's events are in the journal.

    A source that stays silent while others tick is given up after five minutes. An outage of all counts for nothing.
    """

    def __init__(self, sources: list[str]) -> None:
        self._sources = dict.fromkeys(sources, (0.0, 0.0))  # through, and when it was last heard
        self._running_s = 0.0
        self._last_tick = 0.0

    def tick(self, at: float, through: dict[str, float]) -> float:
        self._running_s += min(max(0.0, at - self._last_tick), 2 * TICK_INTERVAL_S)
        self._last_tick = max(at, self._last_tick)
        for source, time in through.items():
            self._sources[source] = (max(time, self._sources.get(source, (0.0, 0.0))[0]), self._running_s)
        heard = (time for time, when in self._sources.values() if self._running_s - when < _SILENCE_S)
        return min(heard, default=0.0)
