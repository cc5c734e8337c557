"""A trained model travels like all that workers share: through one shard's journal and checkpoints, in parts."""

import uuid
from collections.abc import Mapping

from ..schemas import limits
from .checkpoint import SCORERS, Changes
from .entries import Trained

HOME_SHARD = 0
_PART_BYTES = 256 * 1024
_MOST_PARTS = limits.BODY_BYTES // _PART_BYTES


def in_parts(packed: bytes) -> list[Trained]:
    """A part's name is its upload, the number of parts, and its own number."""
    upload, starts = uuid.uuid4().hex, range(0, len(packed), _PART_BYTES)
    return [
        Trained(f"{upload}/{len(starts)}/{number}", packed[at : at + _PART_BYTES]) for number, at in enumerate(starts)
    ]


def siblings(name: str) -> list[str]:
    upload, count, _ = name.split("/")
    return [f"{upload}/{count}/{number}" for number in range(min(int(count), _MOST_PARTS))]


def whole_model(parts: Mapping[str, bytes], name: str) -> bytes | None:
    """The model of which `name` is a part, if all are there."""
    names = siblings(name)
    return b"".join(map(parts.__getitem__, names)) if parts.keys() >= set(names) else None


def store_part(parts: dict[str, bytes], trained: Trained) -> Changes:
    """The part that completes a model deletes every other, so an upload that broke off changes nothing."""
    parts[trained.name], own = trained.part, set(siblings(trained.name))
    stale = parts.keys() - own if parts.keys() >= own else ()
    for name in stale:
        del parts[name]
    return {SCORERS + trained.name: trained.part} | {SCORERS + name: None for name in stale}
