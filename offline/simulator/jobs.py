"""A generated job board, in the tables of the RecSys Challenge 2017. Nothing in it is real."""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .catalogue import DAY_S

_TRADES = {
    "health": "nurse midwife paramedic pharmacist therapist",
    "software": "developer tester architect administrator analyst",
    "finance": "accountant auditor controller actuary trader",
    "sales": "salesperson buyer marketer copywriter merchandiser",
    "building": "electrician plumber carpenter surveyor welder",
    "transport": "driver dispatcher pilot packer mechanic",
    "teaching": "teacher tutor lecturer librarian coach",
    "hospitality": "chef waiter receptionist baker housekeeper",
}
ROLES = [role for roles in _TRADES.values() for role in roles.split()]
_PER_TRADE = len(ROLES) // len(_TRADES)
_FILLERS = "senior junior lead remote night regional".split()  # noqa: SIM905
_COUNTRIES, _COUNTRY_SHARES = ("de", "at", "ch", "non dach"), (0.7, 0.12, 0.12, 0.06)
_SKILLS_PER_ROLE, _INDUSTRIES, _REGIONS = 6, 12, 8
_SHOWN_FOR_S = 10 * DAY_S
_SHOWN_PER_USER = 40
_IMPRESSION, _CLICK, _BOOKMARK, _REPLY, _DELETE, _RECRUITER = range(6)


class Jobs:
    """A user wants one role, which their profile names two times in three, and likes the others of its trade.

    Career level, place and a hidden favourite industry matter too, and users differ in how readily they click and
    delete. Half of what they are shown is of their trade, as if by an earlier recommender.
    """

    def __init__(self, seed: int, users: int, items: int, end: float, days: float = 60) -> None:
        rng = self._rng = np.random.default_rng(seed)
        self._end, self._start = end, end - days * DAY_S
        self.users, self.items = self._people(users), self._people(items)
        self.users |= {
            "named": np.where(rng.random(users) < 2 / 3, self.users["role"], rng.integers(len(ROLES), size=users)),
            "favourite": np.where(
                rng.random(users) < 0.5, self.users["industry"], rng.integers(_INDUSTRIES, size=users)
            ),
            "keen": rng.random(users) < 0.4,
            "readiness": rng.normal(0, 0.6, users),
            "impatience": rng.normal(-3.5, 1.2, users),
            "premium": rng.random(users) < 0.15,
        }
        self.items |= {
            "paid": rng.random(items) < 0.3,
            "appeal": rng.normal(0, 0.4, items),
            "posted": np.sort(rng.uniform(self._start, end - DAY_S, items)).astype(int),
        }

    def _people(self, count: int) -> dict[str, Any]:
        rng = self._rng
        return {
            "role": rng.integers(len(ROLES), size=count),
            "level": rng.choice(np.arange(1, 7), count, p=(0.08, 0.2, 0.42, 0.2, 0.07, 0.03)),
            "industry": rng.integers(_INDUSTRIES, size=count),
            "country": rng.choice(len(_COUNTRIES), count, p=_COUNTRY_SHARES),
            "region": rng.integers(_REGIONS, size=count),
        }

    def write(self, folder: Path) -> list[Path]:
        folder.mkdir(parents=True, exist_ok=True)
        tables = {"users": self._user_rows(), "items": self._item_rows(), "interactions": self._interaction_rows()}
        for name, rows in tables.items():
            _write(folder / f"{name}.csv", rows)
        return [folder / f"{name}.csv" for name in tables]

    def _shared(self, of: dict[str, Any], at: int, role: int) -> dict[str, Any]:
        country = _COUNTRIES[of["country"][at]]
        return {
            "id": at + 1,
            "career_level": of["level"][at] * (self._rng.random() > 0.1),
            "discipline_id": 1 + role // _PER_TRADE,
            "industry_id": 1 + of["industry"][at],
            "country": country,
            "region": (1 + of["region"][at]) * (country == "de"),
        }

    def _skills(self, role: int, count: int) -> list[str]:
        return [f"{ROLES[role]}_skill{skill}" for skill in self._rng.choice(_SKILLS_PER_ROLE, count, replace=False)]

    def _user_rows(self) -> Iterator[dict[str, Any]]:
        users = self.users
        for at, role in enumerate(users["named"].tolist()):
            yield self._shared(users, at, role) | {
                "jobroles": ",".join([ROLES[role], *self._skills(role, int(self._rng.integers(3)))]),
                "experience_years_experience": min(6, users["level"][at] + self._rng.integers(2)),
                "edu_degree": self._rng.integers(4),
                "wtcj": int(users["keen"][at]),
                "premium": int(users["premium"][at]),
            }

    def _item_rows(self) -> Iterator[dict[str, Any]]:
        items, rng = self.items, self._rng
        for at, role in enumerate(items["role"].tolist()):
            neighbour = role - role % _PER_TRADE + rng.integers(_PER_TRADE)
            yield self._shared(items, at, role) | {
                "title": f"{rng.choice(_FILLERS)},{ROLES[role]}",
                "is_payed": int(items["paid"][at]),
                "employment": rng.choice((1, 2, 3, 4), p=(0.75, 0.15, 0.05, 0.05)),
                "tags": ",".join(dict.fromkeys([*self._skills(role, 3), *self._skills(neighbour, 1)])),
                "created_at": items["posted"][at],
            }

    def _interaction_rows(self) -> Iterator[dict[str, Any]]:
        rng, users, items = self._rng, self.users, self.items
        count = _SHOWN_PER_USER * len(users["role"])
        item, by_trade = rng.integers(len(items["role"]), size=count), np.argsort(users["named"], kind="stable")
        edges = np.searchsorted(users["named"][by_trade] // _PER_TRADE, np.arange(len(_TRADES) + 1))
        trade = items["role"][item] // _PER_TRADE
        near = by_trade[(edges[trade] + rng.random(count) * np.diff(edges)[trade]).astype(int) % len(by_trade)]
        user = np.where(rng.random(count) < 0.5, near, rng.integers(len(users["role"]), size=count))
        user, item = np.unique(np.stack([user, item]), axis=1)
        posted = items["posted"][item]
        time = posted + (rng.random(len(item)) * np.minimum(_SHOWN_FOR_S, self._end - 600 - posted)).astype(int)
        fit = self._fit(user, item)

        def happens(logit: Any) -> Any:
            return rng.logistic(size=len(item)) < logit

        clicked = happens(fit - 3.6 + users["readiness"][user] + 0.6 * users["keen"][user] + items["appeal"][item])
        done = {
            _IMPRESSION: np.ones(len(item), bool),
            _CLICK: clicked,
            _BOOKMARK: clicked & happens(0.5 * fit - 3),
            _REPLY: clicked & happens(0.5 * fit - 3.3),
            _DELETE: ~clicked & happens(users["impatience"][user] - 0.5 * fit),
            _RECRUITER: clicked & happens(0.5 * fit - 5.5),
        }
        for kind, rows in done.items():
            for who, what, when in zip(user[rows] + 1, item[rows] + 1, time[rows] + 30 * kind, strict=True):
                yield {"user_id": who, "item_id": what, "interaction_type": kind, "created_at": when}

    def _fit(self, user: Any, item: Any) -> Any:
        who, what = (
            {name: one[rows] for name, one in of.items()} for of, rows in ((self.users, user), (self.items, item))
        )
        near = (who["country"] == what["country"]) * (0.7 + 0.6 * (who["region"] == what["region"]))
        work = 1.5 * (who["role"] == what["role"]) + 1.2 * (who["role"] // _PER_TRADE == what["role"] // _PER_TRADE)
        return (
            work
            + near
            + 0.8 * (who["favourite"] == what["industry"])
            - 0.35 * np.abs(what["level"] - who["level"] - 0.3)
        )


def _write(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        for number, row in enumerate(rows):
            writer.writerows([row, row.values()] if number == 0 else [row.values()])
