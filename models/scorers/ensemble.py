"""One version of the trained scorers, with the votes among them, and its form as a safetensors file."""

import hashlib
from collections.abc import Callable, Iterable
from typing import Any, Self, cast

import msgspec
import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from ...schemas.config import VOTES, ScorerName, VoteName
from ...schemas.errors import InvalidInput
from ..kernel import Floats
from . import networks, rules, trees
from .inputs import Arrays, Encoder, Inputs
from .pairs import Bag, Column, Pairs
from .voting import shares

Scorer = Callable[[Arrays, Encoder, Inputs], Any]
"""From what training left and some pairs to a score for each, where higher is better and -inf abstains."""

SCORE: dict[ScorerName, Scorer] = {
    "item_neighbour": rules.item_neighbour,
    "historical_enhancement": rules.historical_enhancement,
    "xgboost": trees.xgboost,
    "logistic": networks.network,
    "deep": networks.network,
    "wide_and_deep": networks.network,
}

Ballots = dict[str, Floats]

APPROVED_SHARE = 0.2
_FORMAT = 1
_PROBES = 16


class Manifest(msgspec.Struct):
    """`validation` is each scorer's and each vote's score there. `weights` names the voters."""

    trained: float
    columns: list[Column]
    bags: list[Bag]
    scorers: list[ScorerName]
    weights: dict[ScorerName, float]
    validation: dict[str, float]
    format: int = _FORMAT


class _Versioned(msgspec.Struct):
    format: int


class Ensemble:
    """`panel` holds each scorer's scores for some pairs of the validation data."""

    def __init__(self, manifest: Manifest, encoder: Encoder, fitted: dict[ScorerName, Arrays], panel: Ballots) -> None:
        self.manifest, self.encoder, self.fitted, self.panel = manifest, encoder, fitted, panel
        self.version = ""

    def offers(self, name: str) -> bool:
        return name in self.fitted or (name in VOTES and bool(self.manifest.weights))

    def voters(self, name: str) -> dict[str, float]:
        """With their weights. A scorer is a vote of one."""
        return {**self.manifest.weights} if name in VOTES else {name: 1.0}  # type: ignore[return-value]

    def ballots(self, pairs: Pairs, names: Iterable[str]) -> Ballots:
        """The scores of the scorers that these scorers and votes need."""
        inputs, voters = self.encoder.encode(pairs), {voter: 0 for name in names for voter in self.voters(name)}
        return {voter: SCORE[voter](self.fitted[voter], self.encoder, inputs) for voter in cast(Any, voters)}

    def election(self, name: str, ballots: Ballots, approved: int) -> Floats:
        """Of these pairs against each other, from 0 to 1."""
        return shares(method_of(name), *self._cast(name, ballots), approved)

    def standing(self, name: str, ballots: Ballots) -> Floats:
        """Of each pair against the panel, from 0 to 1. It means the same in any list, and in every version."""
        rivals = self._cast(name, self.panel)[0]
        return shares(method_of(name), *self._cast(name, ballots), int(APPROVED_SHARE * rivals.shape[1]), rivals)

    def _cast(self, name: str, ballots: Ballots) -> tuple[Any, Floats]:
        voters = self.voters(name)
        return np.stack([ballots[voter] for voter in voters]), np.array(list(voters.values()))

    def packed(self) -> bytes:
        """It holds its scores for some made-up pairs, by which a worker checks that it computes the same."""
        parts = {"encoder": self.encoder.arrays, "panel": self.panel, "probe": self._probe(), **self.fitted}
        tensors = {f"{part}/{name}": np.asarray(one, order="C") for part in parts for name, one in parts[part].items()}
        tensors["manifest"] = np.frombuffer(msgspec.json.encode(self.manifest), np.uint8)
        return safetensors.numpy.save(tensors | {"digest": np.frombuffer(_digest(tensors), np.uint8)})

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        try:
            return cls._unpack(safetensors.numpy.load(packed))
        except InvalidInput:
            raise
        except (SafetensorError, LookupError, ValueError, TypeError, msgspec.DecodeError) as error:
            raise InvalidInput(f"the model is damaged, or is not one that `shelfwise train` wrote: {error}") from None

    @classmethod
    def _unpack(cls, tensors: Arrays) -> Self:
        if (digest := tensors.pop("digest").tobytes()) != _digest(tensors):
            raise ValueError("its checksum is wrong")
        stored = tensors.pop("manifest").tobytes()
        if (found := msgspec.json.decode(stored, type=_Versioned).format) != _FORMAT:
            raise InvalidInput(f"the model has format {found}, and this release reads {_FORMAT}; upgrade Shelfwise")
        manifest, parts = msgspec.json.decode(stored, type=Manifest), dict[str, Arrays]()
        for key, tensor in tensors.items():
            parts.setdefault(key.partition("/")[0], {})[key.partition("/")[2]] = tensor
            if key != "xgboost/threshold" and not key.startswith(("panel", "probe")) and not np.isfinite(tensor).all():
                raise ValueError(f"{key} is not finite")
        encoder = Encoder(manifest.columns, manifest.bags, parts["encoder"])
        ensemble = cls(manifest, encoder, {name: parts[name] for name in manifest.scorers}, parts["panel"])
        ensemble.version = digest.hex()[:12]
        if "xgboost" in ensemble.fitted:
            trees.check_trees(parts["xgboost"], encoder)
        ballots = ensemble._probe()
        for name, scores in ballots.items():
            if not np.allclose(scores, parts["probe"][name], rtol=1e-3, atol=1e-4):
                raise ValueError(f"{name} does not score as it did in training")
        for name in filter(ensemble.offers, [*ballots, *VOTES]):
            if not (np.isfinite(standings := ensemble.standing(name, ballots)) & (abs(standings) <= 1)).all():
                raise ValueError(f"{name} gives no order")
        return ensemble

    def _probe(self) -> Ballots:
        layout, known = self.encoder.layout, np.append(self.encoder.arrays["vocabulary"], np.uint32(0))
        numbers = np.arange(_PROBES * len(layout.numbers) // 4).reshape(_PROBES, -1) * 0.618034 % 1 + 0.01
        tokens = np.resize(known, (_PROBES, len(layout.tokens) // 4))
        return self.ballots(Pairs(layout, numbers.astype(np.float32), tokens), self.fitted)


def method_of(name: str) -> VoteName:
    return name if name in VOTES else "weighted_borda"


def _digest(tensors: Arrays) -> bytes:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tensor.dtype}{tensor.shape}".encode() + tensor.tobytes())
    return digest.digest()
