"""Approximate nearest neighbours in one vector field: an HNSW graph that follows the catalogue."""

from typing import Any

import numpy as np
from usearch.index import Index

from ...schemas.config import ALS_FIELD
from ..catalogue import AVAILABLE, Catalogue
from ..kernel import Rows
from ..keys import NO_ROWS


class Neighbours:
    def __init__(self, catalogue: Catalogue, field: str) -> None:
        self._catalogue = catalogue
        self._field = field
        self._vectors = catalogue.vectors[field]
        self._digests = catalogue.items.column(np.int64)  # of the vector in the graph, or 0
        self._space = (0, 0.0)
        self._graph: Any = None

    def update(self, rows: Rows) -> None:
        catalogue, vectors = self._catalogue, self._vectors.data
        space = (vectors.shape[1], catalogue.als_run if self._field == ALS_FIELD else 0.0)
        if space != self._space:
            self._space, self._digests.data[:] = space, 0
            self._graph = Index(ndim=space[0], metric="ip", dtype="f16") if space[0] else None
            rows = np.flatnonzero(vectors.any(axis=1)).astype(np.int32)
        if self._graph is None:
            return
        listed = vectors[rows].any(axis=1) & (catalogue.status.data[rows] == AVAILABLE)
        digests = np.array([hash(vectors[row].tobytes()) for row in rows], np.int64) * listed
        changed = digests != self._digests.data[rows]
        if len(stale := rows[changed & (self._digests.data[rows] != 0)]):
            self._graph.remove(stale, threads=1)
        if len(fresh := rows[changed & listed]):
            self._graph.add(fresh, vectors[fresh], threads=1)
        self._digests.data[rows] = digests

    def nearest(self, vector: Any, count: int) -> Rows:
        if self._graph is None or not len(self._graph):
            return NO_ROWS
        return self._graph.search(vector.astype(np.float32), count, threads=1).keys.astype(np.int32)
