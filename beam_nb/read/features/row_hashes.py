"""Hashes rows by their parsed features, so that a hash does not depend on the file's format or order of columns.

A model that keeps its sample stores these hashes.
"""

import hashlib

import numpy as np

from beam_nb.read.features._hashing import add_tokens, number_hashes, token_hashes
from beam_nb.read.features.batch import Bag, Batch, TokenMap, look_up_respelt
from beam_nb.read.features.spelling import Spelling
from beam_nb.read.features.token_list import TokenList
from beam_nb.schema import Schema


# Part of the model format: changing these would change the scores of stored models.
def _salt(key: str) -> int:
    return int.from_bytes(hashlib.sha256(key.encode(errors="replace")).digest()[:8], "big")


def bags_in_order(batch: Batch) -> list[Bag]:
    """Return a batch's bags, with the words of each text in their order and with their repeats."""
    sequences = dict(batch.texts.values())
    return [sequences.get(position, bag) for position, bag in enumerate(batch.bags)]


class RowHasher:
    """Gives each row of a batch a 64-bit hash of its features. Only one thread may use it."""

    def __init__(self, schema: Schema) -> None:
        self._salts = np.array([_salt(schema.key(feature.name)) for feature in schema.features], np.uint64)
        self._number_salts = self._salts[list(schema.numbers)]
        self._is_category = np.array([feature.column.kind == "category" for feature in schema.features])
        self._spelling = Spelling(schema)
        self._token_hashes = TokenMap(self._hashes_of)

    def _hashes_of(self, tokens: TokenList) -> np.ndarray:
        return look_up_respelt(
            tokens, self._is_category, self._spelling.key_of_cell, lambda keys: token_hashes(keys, self._salts)
        )

    def of(self, batch: Batch) -> np.ndarray:
        hashes = number_hashes(batch.numbers, self._number_salts)
        text_positions = {position for position, _ in batch.texts.values()}
        for position, bag in enumerate(bags_in_order(batch)):
            add_tokens(*bag, self._token_hashes.of(batch.vocabulary), position in text_positions, hashes)
        return hashes
