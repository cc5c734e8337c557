"""The score of the RecSys Challenge 2017, and the form of a submission to it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from ..schemas import events
from ..schemas.errors import InvalidInput
from .formats.lines import Line
from .formats.reader import Problems
from .formats.text import opened_text

if TYPE_CHECKING:
    from .training.examples import Examples

_PAID_BONUS, _BONUS = 50, 25


class Score(msgspec.Struct):
    score: int
    items: int
    pairs: int
    problems: Problems


class Challenge:
    """It learns who is premium and which items are paid from the events that it `watches` go by."""

    def __init__(self) -> None:
        self._premium: set[str] = set()
        self._paid: set[str] = set()

    def watch(self, lines: Iterable[Line]) -> Iterator[Line]:
        for line in lines:
            if line.raw.startswith((b'{"type":"user"', b'{"type":"item"')):
                event = msgspec.json.decode(line.raw)
                flag, marked = ("premium", self._premium) if event["type"] == "user" else ("is_paid", self._paid)
                if event.get("fields", {}).get(flag) == "1":
                    marked.add(event[event["type"]])
            yield line

    def points(self, user: str, actions: frozenset[str] | set[str]) -> int:
        """
        >>> Challenge().points("ann", {"click", "bookmark", "reply", "delete"})
        6
        """
        earned = (
            ("click" in actions) + 5 * bool({"bookmark", "reply"} & actions) + 20 * ("recruiter_interest" in actions)
        )
        return (earned or -10 * ("delete" in actions)) * (2 if user in self._premium else 1)

    def bonus(self, item: str) -> int:
        return _PAID_BONUS if item in self._paid else _BONUS

    def of_pairs(self, examples: "Examples") -> Any:
        return list(map(self.points, examples.users, examples.actions))

    def bonuses(self, examples: "Examples") -> Any:
        return list(map(self.bonus, examples.items))


def read_submission(path: Path) -> dict[str, set[str]]:
    """A line is an item, white space, and its users with commas between them."""
    submission: dict[str, set[str]] = defaultdict(set)
    with opened_text(path, lambda _: None, None) as text:
        for words in filter(None, (line.replace(",", " ").replace(";", " ").split() for line in text)):
            submission[words[0]].update(words[1:])
    return submission


def score(submission: dict[str, set[str]], lines: Iterable[Line], problems: Problems) -> Score:
    challenge, done = Challenge(), defaultdict(set)
    for place, raw in challenge.watch(lines):
        try:
            event = events.decode_event(raw)
            if isinstance(event, events.Interaction) and event.user in submission.get(str(event.item), ()):
                done[event.item, event.user].add(event.action)
        except InvalidInput as error:
            problems.add(place, str(error))
    points = {pair: challenge.points(pair[1], actions) for pair, actions in done.items()}
    bonuses = map(challenge.bonus, {item for (item, _), earned in points.items() if earned > 0})
    return Score(sum(points.values()) + sum(bonuses), len(submission), sum(map(len, submission.values())), problems)
