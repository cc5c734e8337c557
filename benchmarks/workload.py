"""Generated traffic: lists of 10 with about one click each, and requests with 200 candidates."""

import json
import random

CONFIG = """
[item_fields]
genre = "category"
artist = "category"
mood = "category"
price = "number"
length = "number"
released = "date"

[user_fields]
country = "category"

[context_fields]
device = "category"

[templates.search]
sources = ["request"]
size = 10

[templates.genre_for_you]
seeds = ["genre"]
sources = ["popular", "personal", "new"]
max_per = { artist = 2 }

[templates.mood_for_you]
seeds = ["mood"]
sources = ["popular", "personal"]

[templates.more_like]
like = "artist"

[templates.for_you]
sources = ["personal"]

[templates.new_releases]
sources = ["new"]
"""


def _encode(event):
    return json.dumps(event, separators=(",", ":")).encode()


class Workload:
    def __init__(self, items, users, seed):
        self._random = random.Random(seed)
        self._items = [f"item-{number}" for number in range(items)]
        self._users = users
        self._lists = 0

    def _user(self):
        return f"user-{self._random.randrange(self._users)}"

    def _context(self):
        return {"device": self._random.choice(("phone", "speaker", "desktop"))}

    def catalogue(self):
        draw = self._random.randrange
        return [
            _encode(
                {
                    "type": "item",
                    "item": item,
                    "kind": ("album", "playlist")[draw(2)],
                    "title": item.title(),
                    "fields": {
                        "genre": [f"genre-{draw(40)}" for _ in range(1 + draw(2))],
                        "artist": f"artist-{draw(len(self._items) // 10)}",
                        "mood": f"mood-{draw(8)}",
                        "price": 1 + draw(100),
                        "length": 60 + draw(3000),
                        "released": f"{1970 + draw(57)}-06-01",
                    },
                }
            )
            for item in self._items
        ]

    def feedback(self, count):
        """Topic and event. Each list is another system's, so the worker computes its features."""
        events = []
        while len(events) < count:
            self._lists += 1
            ranked = self._random.sample(self._items, 10)
            common = {"user": self._user(), "decision": f"list-{self._lists}"}
            shown = {"type": "impression", "template": "search", "ranked": ranked, "context": self._context()}
            events.append(("impressions", _encode(shown | common | {"id": f"e{self._lists}"})))
            for item in (item for item in ranked if self._random.random() < 0.1):
                click = {"type": "interaction", "action": "click", "item": item, "id": f"e{self._lists}-{item}"}
                events.append(("interactions", _encode(click | common)))
        return events[:count]

    def pages(self, count):
        return [_encode({"user": self._user(), "context": self._context()}) for _ in range(count)]

    def requests(self, count):
        return [
            _encode(
                {
                    "type": "rank",
                    "id": number,
                    "template": "search",
                    "user": self._user(),
                    "context": self._context(),
                    "candidates": self._random.sample(self._items, 200),
                }
            )
            for number in range(count)
        ]
