"""A generated music catalogue: a genre tree, artists, and albums, playlists and stations."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import numpy as np

DAY_S = 86_400.0
KINDS = ("album", "playlist", "station")

_TREE = {
    "Rock": {"Punk": ["Post-punk", "Hardcore"], "Indie Rock": ["Shoegaze"], "Metal": []},
    "Jazz": {"Bebop": [], "Cool Jazz": [], "Fusion": []},
    "Electronic": {"House": ["Deep House"], "Techno": [], "Ambient": ["Drone"]},
    "Hip-hop": {"Boom Bap": [], "Trap": ["Drill"], "Lo-fi Beats": []},
    "Classical": {"Baroque": [], "Opera": [], "Solo Piano": []},
    "Folk": {"Bluegrass": [], "Singer-songwriter": [], "Celtic": []},
    "Pop": {"Synth-pop": [], "Dance Pop": [], "Dream Pop": []},
    "Soul": {"Funk": ["Disco"], "Neo-soul": [], "Gospel": []},
}
_ADJECTIVES, _PLURALS, _NOUNS = map(
    str.split,
    (
        "Amber Blue Copper Distant Electric Faded Golden Hollow Iron Late Midnight Northern Paper Quiet Restless "
        "Silver Slow Velvet Wild Winter",
        "Anchors Bridges Comets Engines Foxes Gardens Harbours Kites Lanterns Mirrors Orchards Pilots Rivers "
        "Satellites Signals Tides Towers Voices Waves Wolves",
        "Avenue Country Daylight Ferry Horizon Island Letter Morning Rain Road Season Station Weather",
    ),
)


def slug(title: str) -> str:
    return title.lower().replace(" ", "-")


class Music:
    """Genres, artists and items are numbered. Only `events` is shown to the product.

    parent        (genres,)  -1 at the top
    within        (genres, genres)  whether the column is the row's genre or lies above it
    quality       (items,)  appeal that no field shows
    fame          (items,)  how often listeners come across the item elsewhere
    """

    def __init__(self, rng: np.random.Generator, items: int, now: float) -> None:
        self.genres: list[str] = []
        parents: list[int] = []
        for top, branches in _TREE.items():
            for title, parent in _descend(top, branches):
                parents.append(-1 if parent is None else self.genres.index(parent))
                self.genres.append(title)
        self.parent = np.array(parents)
        self.within = np.eye(len(parents), dtype=bool)
        for genre, parent in enumerate(parents):
            if parent >= 0:
                self.within[genre] |= self.within[parent]
        self.leaves = np.flatnonzero(self.parent >= 0)

        bands = [f"The {adjective} {plural}" for adjective in _ADJECTIVES for plural in _PLURALS]
        self.artists: list[str] = rng.permutation(bands)[: max(20, items // 10)].tolist()
        self.artist_genre = rng.choice(self.leaves, len(self.artists))
        self.artist = rng.integers(len(self.artists), size=items)
        self.genre = self.artist_genre[self.artist]
        self.kind = rng.choice(len(KINDS), items, p=[0.6, 0.3, 0.1])
        self.released = now - DAY_S * rng.lognormal(6, 1.5, items).clip(max=15_000)
        self.quality = 0.5 * rng.normal(size=len(self.artists))[self.artist] + 0.5 * rng.normal(size=items)
        self.fame = np.exp(0.5 * self.quality + rng.normal(size=items))
        self.ids = [f"{KINDS[kind]}-{number}" for number, kind in enumerate(self.kind)]
        self.number = {item: number for number, item in enumerate(self.ids)}
        self._titles = [f"{rng.choice(_ADJECTIVES)} {rng.choice(_NOUNS)}" for _ in range(items)]

    def events(self) -> Iterator[dict[str, Any]]:
        for title, parent in zip(self.genres, self.parent, strict=True):
            above = slug(self.genres[parent]) if parent >= 0 else None
            yield {"type": "value", "field": "genre", "value": slug(title), "title": title, "parent": above}
        for title in self.artists:
            yield {"type": "value", "field": "artist", "value": slug(title), "title": title}
        for number, item in enumerate(self.ids):
            fields = {
                "genre": slug(self.genres[self.genre[number]]),
                "artist": slug(self.artists[self.artist[number]]),
                "released": datetime.fromtimestamp(self.released[number], UTC).date().isoformat(),
            }
            title = self._titles[number] + ("", " Mix", " Radio")[self.kind[number]]
            yield {
                "type": "item",
                "item": item,
                "kind": KINDS[self.kind[number]],
                "title": title,
                "fields": fields,
            }


def _descend(top: str, branches: dict[str, list[str]]) -> Iterator[tuple[str, str | None]]:
    yield top, None
    for branch, leaves in branches.items():
        yield branch, top
        yield from ((leaf, branch) for leaf in leaves)
