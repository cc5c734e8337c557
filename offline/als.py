"""Collaborative filtering: item vectors from a log of interactions, by implicit's alternating least squares."""

from array import array
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from ..models.catalogue import ALS_RUN
from ..schemas import events
from ..schemas.config import ALS_FIELD, Config
from ..schemas.errors import InvalidInput
from ..streams.entries import Acted
from ..streams.intake import EventReader
from .formats.lines import Line
from .formats.reader import Problems

DEFAULT_FACTORS = 32
_CONFIDENCE, _REGULARISATION, _ITERATIONS = 5.0, 10.0, 15
_FEWEST_USERS = 2  # an item that one user met resembles nothing but that user


class Interactions:
    """Who acted on what, weighted as in a user's history. Other events are passed over."""

    def __init__(self, config: Config) -> None:
        self.users: dict[str, int] = {}
        self.items: dict[str, int] = {}
        self._reader = EventReader(config, partitions=1)
        self._places, self._weights = (array("i"), array("i")), array("f")
        self._identities: set[int] = set()

    def __len__(self) -> int:
        return len(self._weights)

    def read(self, lines: Iterable[Line], problems: Problems, now: float) -> None:
        for place, raw in lines:
            try:
                if isinstance(event := events.decode_event(raw), events.Interaction):
                    acted = self._reader.read(event, now, now)[0][1]
                    assert isinstance(acted, Acted)
                    self._add(acted)
            except InvalidInput as error:
                problems.add(place, str(error))

    def _add(self, acted: Acted) -> None:
        if acted.user is None or (acted.identity and hash(acted.identity) in self._identities):
            return
        self._identities.add(hash(acted.identity))
        self._places[0].append(self.users.setdefault(acted.user, len(self.users)))
        self._places[1].append(self.items.setdefault(acted.item, len(self.items)))
        self._weights.append(acted.weight)

    def vectors(self, factors: int, seed: int, threads: int = 0) -> dict[str, Any]:
        """By item. `threads` of 0 means one for each processor."""
        matrix: Any = csr_matrix((self._weights, self._places), (len(self.users), len(self.items)), np.float32)
        matrix.data = np.sign(matrix.data) * (1 + _CONFIDENCE * np.log1p(np.abs(matrix.data)))
        matrix.eliminate_zeros()
        shared = np.bincount(matrix.indices[matrix.data > 0], minlength=len(self.items)) >= _FEWEST_USERS
        if not shared.any():
            raise InvalidInput(f"no item has interactions from {_FEWEST_USERS} users, so there is nothing to train on")
        with threadpool_limits(1, "blas"):  # implicit runs its own threads
            model = AlternatingLeastSquares(
                factors, _REGULARISATION, iterations=_ITERATIONS, num_threads=threads, random_state=seed
            )
            model.fit(matrix, show_progress=False)
        learned: Any = model.item_factors
        return {item: learned[row] for item, row in self.items.items() if shared[row] and learned[row].any()}


def vector_events(vectors: dict[str, Any], run: float) -> Iterator[bytes]:
    """`run` must be higher than that of any earlier training."""
    for item, vector in vectors.items():
        unit = (vector.astype(float) / np.linalg.norm(vector)).round(4).tolist()
        yield msgspec.json.encode(events.Item(item, fields={ALS_FIELD: unit, ALS_RUN: run}, if_known=True))
