"""Finds the neighbours of a text, by embeddings or by BM25, and weighs their votes.

Products are written with `einsum`, as `@` starts threads that then spin on every core.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from math import log
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .embeddings import Embedder, Floats, as_unit
from .labelled import Labelled
from .vote import Neighbours, Vote

Places = NDArray[np.intp]

VOTERS = 50
COMPARED = 2000  # characters from the start of each text
TRIALS = 100  # cases on which the vote is tried, to learn how far it can be trusted
_TRUSTS = (1, 2, 3, 4, 6, 8, 11, 15, 20)
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, Japanese and Chinese
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")


class Search:
    def __init__(self, labelled: Labelled, embedder: Embedder | None) -> None:
        self._labelled = labelled
        self._cases = [*labelled.cases.values()]
        self._copies: dict[str, list[int]] = defaultdict(list)
        for place, case in enumerate(self._cases):
            self._copies[copy_key(case.text)].append(place)
        texts = [case.text[:COMPARED] for case in self._cases]
        self._index = _ByMeaning(texts, embedder) if embedder else _ByWords(texts)
        self._trust = self._earned_trust() if labelled.choices else 1

    def neighbours(self, text: str, hold_out: bool) -> Neighbours:
        """With `hold_out`, no copy of `text` is among them."""
        return _scaled(self._weighed(text, hold_out), self._trust)

    def _weighed(self, text: str, hold_out: bool) -> Neighbours:
        query = self._index.query(text[:COMPARED])
        scores = self._index.scores(query)
        if hold_out:
            scores[self._copies.get(copy_key(text), [])] = 0
        nearest = _highest(scores)
        if not len(nearest):
            return []
        weights = _weights(self._index.vectors(query, nearest))
        keys = [self._cases[place].key for place in nearest]
        return [*zip(keys, weights.tolist(), strict=True)]

    def _earned_trust(self) -> int:
        """The factor on the weights that best foretells the labels of cases, each left out in turn.

        With it a share of 0.9 means about nine in ten, on easy data and on hard.
        """
        losses = dict.fromkeys(_TRUSTS, 0.0)
        for case in Random(0).sample(self._cases, min(TRIALS, len(self._cases))):
            neighbours = self._weighed(case.text, hold_out=True)
            for trust in _TRUSTS:
                vote = Vote(self._labelled, _scaled(neighbours, trust))
                losses[trust] -= log(vote.share_of(case.answer) + 1e-9)
        return min(losses, key=losses.__getitem__)


class _ByMeaning:
    def __init__(self, texts: list[str], embedder: Embedder) -> None:
        self._embedder = embedder
        self._matrix = embedder.kept(texts)
        self._places = {text: place for place, text in enumerate(texts)}

    def query(self, text: str) -> Any:
        if text in self._places:
            return self._matrix[self._places[text]]
        return self._embedder.fresh([text])[0] if text.strip() else self._matrix[0] * 0

    def scores(self, query: Floats) -> Floats:
        scores: Floats = np.einsum("ij,j->i", self._matrix, query)
        return scores

    def vectors(self, query: Floats, places: Places) -> Floats:
        """A row for the query, and one for each case."""
        return np.vstack([query, self._matrix[places]])


class _ByWords:
    """BM25, with its usual constants."""

    K1, B = 1.2, 0.75

    def __init__(self, texts: list[str]) -> None:
        counts = [Counter(_words(text)) for text in texts]
        holding = Counter(word for count in counts for word in count)
        self._rarity = {word: log((len(texts) + 1) / (n + 0.5)) for word, n in holding.items()}
        self._usual_length = sum(count.total() for count in counts) / len(texts) or 1
        self._texts = [self._weigh(count) for count in counts]
        postings: dict[str, dict[int, float]] = defaultdict(dict)
        for place, weights in enumerate(self._texts):
            for word, weight in weights.items():
                postings[word][place] = weight
        self._postings = {
            word: (np.array([*found]), np.array([*found.values()], np.float32))
            for word, found in postings.items()
        }

    def query(self, text: str) -> Any:
        return self._weigh(Counter(word for word in _words(text) if word in self._rarity))

    def scores(self, query: dict[str, float]) -> Floats:
        scores = np.zeros(len(self._texts), np.float32)
        for word in query:
            places, weights = self._postings[word]
            scores[places] += weights
        return scores

    def vectors(self, query: dict[str, float], places: Places) -> Floats:
        """A row for the query, and one for each case, over the words that they hold."""
        texts = [query, *(self._texts[place] for place in places)]
        words = dict.fromkeys(word for text in texts for word in text)
        columns = {word: column for column, word in enumerate(words)}
        matrix = np.zeros((len(texts), len(columns)), np.float32)
        for row, text in zip(matrix, texts, strict=True):
            row[[columns[word] for word in text]] = [*text.values()]
        return as_unit(matrix)

    def _weigh(self, counts: Counter[str]) -> dict[str, float]:
        damping = self.K1 * (1 - self.B + self.B * counts.total() / self._usual_length)
        return {word: self._rarity[word] * n / (n + damping) for word, n in counts.items()}


def _words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def copy_key(text: str) -> str:
    """Texts are copies if they differ only in case, spacing and punctuation."""
    return "".join(_words(text)) or text.strip()


def _highest(scores: Floats) -> Places:
    """The places of the best scores above zero, the best first and ties in the file's order."""
    least = np.partition(scores, -VOTERS)[-VOTERS] if len(scores) > VOTERS else 0
    places = np.flatnonzero((scores >= least) & (scores > 0))
    return places[np.argsort(-scores[places], kind="stable")[:VOTERS]]


def _weights(vectors: Floats) -> Floats:
    """Kernel ridge regression of the first row on the others.

    Unlike a count of heads, it makes cases that say the same thing share one vote.
    """
    distances = np.maximum(1 - np.einsum("ik,jk->ij", vectors, vectors), 0)
    # Scaled by the usual distance here, as each embedding model has a range of its own.
    likeness = np.exp(-distances / (distances.mean() + 1e-6))
    ridge = 0.1 * np.eye(len(vectors) - 1)
    weights: Floats = np.linalg.solve(likeness[1:, 1:] + ridge, likeness[0, 1:])
    return weights


def _scaled(neighbours: Neighbours, factor: float) -> Neighbours:
    return [[key, round(weight * factor, 3)] for key, weight in neighbours]
