"""Chooses a model's vocabularies and scales, and trains its word vectors."""

import warnings
from itertools import combinations, islice
from typing import Any

import numpy as np

from ...models.scorers.describer import Describer
from ...models.scorers.inputs import Encoder, products
from ...models.scorers.pairs import ITEM_WORDS, USER_WORDS, WORD_BAGS, Bag, Layout, Pairs, slots_of

_VOCABULARY, _WORDS, _CROSSES = 4096, 30_000, 32
_FEWEST_PAIRS = 20
_FEWEST_HOLDERS = 5  # a value that fewer items or users hold would stand for their ids
_WORD_LENGTH, _WORD_EPOCHS = 16, 30
_WORD_BUDGET = 5_000_000


def fit_encoder(describer: Describer, pairs: Pairs, seed: int, raw: bool = False) -> Encoder:
    """With `raw` it reads the given attributes alone, as before feature integration."""
    columns = [column for column in describer.columns if column.is_raw or not raw]
    bags = [bag for bag in describer.bags if bag.column.is_raw or not raw]
    pairs, slots = pairs.aligned(Layout.of(columns, bags)), slots_of(bags)
    given = pairs.tokens[:, : slots[USER_WORDS].stop]
    holders = [_distinct(part) for part in np.split(given, [slots[ITEM_WORDS].stop], axis=1)]
    crossed = _crossed(bags)
    arrays = {"words": np.zeros(0, np.uint32), "vectors": np.zeros((1, 0), np.float32)}
    if not raw:
        item_words = holders[0][:, slots[ITEM_WORDS]]
        arrays = _word_vectors([*item_words, *_distinct(given[:, slots[USER_WORDS]])], seed)
    arrays |= {"crossed": crossed, "products": _frequent(products(pairs.tokens, crossed), _FEWEST_PAIRS)}
    arrays["vocabulary"] = _vocabulary(given, holders)
    numbers = Encoder(columns, bags, arrays).numbers(pairs)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a column may be missing throughout
        centre, spread = np.nan_to_num([np.nanmean(numbers, 0, np.float64), np.nanstd(numbers, 0, np.float64)])
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-6)
    return Encoder(columns, bags, arrays | {"centre": centre.astype(np.float32), "scale": scale.astype(np.float32)})


def _distinct(rows: Any) -> Any:
    first = {row.tobytes(): index for index, row in enumerate(np.ascontiguousarray(rows))}
    return rows[list(first.values())]


def _frequent(tokens: Any, fewest: int, most: int = _VOCABULARY) -> Any:
    known, counts = np.unique(tokens[tokens != 0], return_counts=True)
    return known[np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts >= fewest))]]


def _vocabulary(given: Any, holders: list[Any]) -> Any:
    """A field with few values, such as a country, may have few distinct holders, and yet is no id."""
    frequent = _frequent(given, _FEWEST_PAIRS, 16 * _VOCABULARY)
    held = np.concatenate(
        [_frequent(part, min(_FEWEST_HOLDERS, 1 + len(part) // 50), len(part) * 64) for part in holders]
    )
    return frequent[np.isin(frequent, held)][:_VOCABULARY]


def _crossed(bags: list[Bag]) -> Any:
    """The first value of each pair of category fields: those of a user and an item first."""
    slots = slots_of(bags)
    fields = [bag.column for bag in bags if bag.column.name not in WORD_BAGS]
    pairs = sorted(
        combinations(fields, 2), key=lambda pair: (pair[0].name == "item.kind", pair[0].side == pair[1].side)
    )
    return np.array([[slots[one.name].start for one in pair] for pair in islice(pairs, _CROSSES)], np.int32).reshape(
        -1, 2
    )


def _word_vectors(bags: list[Any], seed: int) -> dict[str, Any]:
    """Skip-gram Word2Vec, where the words and tags of one item or profile are a sentence."""
    from gensim.models import Word2Vec

    sentences = [words for bag in bags if len(words := [str(token) for token in bag.tolist() if token]) > 1]
    model: Any = Word2Vec(
        vector_size=_WORD_LENGTH, window=8, sg=1, min_count=2, max_final_vocab=_WORDS, seed=seed, workers=1
    )
    model.build_vocab(sentences)
    if len(model.wv) < 2:
        return {"words": np.zeros(0, np.uint32), "vectors": np.zeros((1, 0), np.float32)}
    epochs = max(1, min(_WORD_EPOCHS, _WORD_BUDGET // model.corpus_total_words))
    model.train(sentences, total_examples=len(sentences), epochs=epochs)
    vectors = model.wv.vectors - model.wv.vectors.mean(axis=0)  # what all words share would make every cosine near 1
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    words = np.array(list(map(int, model.wv.index_to_key)), np.uint32)
    return {"words": words, "vectors": np.vstack([np.zeros(_WORD_LENGTH), vectors]).astype(np.float32)}
