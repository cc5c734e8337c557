"""Simulated listeners. Their click model is not the bandit's: appeal is logistic, and they stop when satisfied."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from ...schemas.answers import Shelf
from .catalogue import DAY_S, KINDS, Music, slug

CONFIG = Path(__file__).with_name("music.toml")
DEVICES = ("phone", "speaker", "desktop")
COUNTRIES = ("de", "fr", "jp", "uk", "us")

_BASE_APPEAL = -4.6
_NEXT_ITEM, _NEXT_ITEM_AFTER_PLAY = 0.85, 0.45
_NEXT_SHELF, _NEXT_SHELF_AFTER_PLAY = 0.75, 0.3
_PAST_S, _PAST_SESSIONS, _PLAYS_PER_SESSION = 30 * DAY_S, 6, 3
_CONSIDERED = 500  # draws among which a listener chooses, so that a choice costs the same in any catalogue
_FOLLOWED = 3
_TASTE_MEMORY_S = 60 * DAY_S
_LATE_SHARE, _LATE_S, _PROMPT_S = 0.15, 900.0, 20.0


class Visitor(NamedTuple):
    number: int
    device: int
    time: float

    @property
    def user(self) -> str:
        return f"listener-{self.number}"

    @property
    def context(self) -> dict[str, Any]:
        return {"device": DEVICES[self.device]}


class Feedback(NamedTuple):
    delay_s: float
    event: dict[str, Any]

    @property
    def is_play(self) -> bool:
        return self.event["type"] == "interaction"


class Listeners:
    """A genre's appeal is the sum of a listener's own drifting taste and of what suits the device and the hour."""

    def __init__(self, rng: np.random.Generator, music: Music, count: int, now: float) -> None:
        self._music = music
        self._rng = rng
        self.count = count
        self._country = rng.integers(len(COUNTRIES), size=count)
        self._activity = np.cumsum(rng.lognormal(0, 0.7, count))
        self._devices = np.cumsum(rng.dirichlet(np.full(len(DEVICES), 1.5), count), axis=1)
        self._local_taste = self._genre_effects(len(COUNTRIES), 0.3)
        self._taste = self._genre_effects(count, 1.0)
        self._taste_at = np.full(count, now)
        self._by_device = self._genre_effects(len(DEVICES), 0.5)
        self._by_evening = self._genre_effects(2, 0.3)
        self._kinds = rng.normal(0, 0.4, (count, 1, len(KINDS))) + rng.normal(0, 0.4, (len(DEVICES), len(KINDS)))
        self._likes_new = rng.normal(0.3, 0.7, count)
        self._likes_familiar = rng.normal(0.3, 0.7, count)
        self._followed = list(map(self._artists_for, self._taste))
        self._played: list[set[int]] = [set() for _ in range(count)]

    def _artists_for(self, taste: Any) -> list[int]:
        artists = self._rng.integers(len(self._music.artists), size=_CONSIDERED)
        return self._pick(artists, np.exp(2 * taste[self._music.artist_genre[artists]]), _FOLLOWED)

    def profile_events(self) -> Iterator[dict[str, Any]]:
        for number, followed in enumerate(self._followed):
            artists = [slug(self._music.artists[artist]) for artist in followed]
            fields = {"country": COUNTRIES[self._country[number]], "artist": artists}
            yield {"type": "user", "user": Visitor(number, 0, 0).user, "fields": fields}

    def arrive(self, time: float) -> Visitor:
        number = int(np.searchsorted(self._activity, self._rng.random() * self._activity[-1]))
        kept = np.exp(-abs(time - self._taste_at[number]) / _TASTE_MEMORY_S)
        self._taste[number] = kept * self._taste[number] + np.sqrt(1 - kept**2) * self._genre_effects(1, 1.0)[0]
        self._taste_at[number] = time
        device = min(len(DEVICES) - 1, int(np.searchsorted(self._devices[number], self._rng.random())))
        return Visitor(number, device, time)

    def past(self, now: float) -> Iterator[dict[str, Any]]:
        """Profiles, and a month of plays that no shelf led to, such as from searches."""
        yield from self.profile_events()
        self._taste_at[:] = now - _PAST_S
        fame = np.cumsum(self._music.fame)
        for time in np.sort(now - _PAST_S * self._rng.random(_PAST_SESSIONS * self.count)).tolist():
            visitor, heard_of = self.arrive(time), fame.searchsorted(self._rng.random(_CONSIDERED) * fame[-1])
            for item in self._pick(heard_of, self._appeal(visitor, heard_of), _PLAYS_PER_SESSION):
                self._played[visitor.number].add(item)
                yield _play(visitor, self._music.ids[item]) | {"time": time}

    def browse(self, visitor: Visitor, shelves: list[Shelf]) -> list[Feedback]:
        """Goes down the page and along each shelf, and may stop after any item or shelf."""
        luck, feedback = np.random.default_rng([visitor.number, int(visitor.time * 1e6)]), []
        for shelf in shelves:
            feedback.append(Feedback(0.0, {"type": "impression", "user": visitor.user, "decision": shelf.decision}))
            items = np.array([self._music.number[one.item] for one in shelf.items], int)
            for item, appeal in zip(items.tolist(), self._appeal(visitor, items), strict=True):
                played = luck.random() < appeal
                if played:
                    delay_s = luck.exponential(_LATE_S if luck.random() < _LATE_SHARE else _PROMPT_S)
                    feedback.append(
                        Feedback(delay_s, _play(visitor, self._music.ids[item]) | {"decision": shelf.decision})
                    )
                    self._played[visitor.number].add(item)
                if luck.random() > (_NEXT_ITEM_AFTER_PLAY if played else _NEXT_ITEM):
                    break
            if luck.random() > (_NEXT_SHELF_AFTER_PLAY if feedback[-1].is_play else _NEXT_SHELF):
                break
        return feedback

    def _appeal(self, visitor: Visitor, items: Any) -> Any:
        """The chance that the visitor plays each item, once they look at it."""
        music, number = self._music, visitor.number
        evening = int(visitor.time % DAY_S >= 0.7 * DAY_S)
        mood = self._by_device[visitor.device] + self._by_evening[evening] + self._local_taste[self._country[number]]
        familiar = (items[:, None] == list(self._played[number])).any(axis=1)
        followed = (music.artist[items, None] == self._followed[number]).any(axis=1)
        return expit(
            _BASE_APPEAL
            + (self._taste[number] + mood)[music.genre[items]]
            + music.quality[items]
            + self._kinds[number, visitor.device, music.kind[items]]
            + self._likes_new[number] * np.exp(-abs(visitor.time - music.released[items]) / (90 * DAY_S))
            + self._likes_familiar[number] * familiar
            + followed
        )

    def _genre_effects(self, count: int, spread: float) -> Any:
        """(count, genres). A genre shares the effects of those above it."""
        own = self._rng.normal(size=(count, len(self._music.genres))) * np.where(self._music.parent < 0, 0.8, 0.6)
        return spread * own @ self._music.within.T

    def _pick(self, drawn: Any, weights: Any, count: int) -> list[int]:
        """Different ones, in proportion to their weights."""
        return list(dict.fromkeys(drawn[np.argsort(self._rng.exponential(size=len(drawn)) / weights)].tolist()))[:count]


def _play(visitor: Visitor, item: str) -> dict[str, Any]:
    return {"type": "interaction", "action": "play", "user": visitor.user, "item": item}
