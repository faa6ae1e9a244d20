"""Latent Dirichlet allocation over a sparse (CSR) matrix of documents by words."""

from typing import Any

import numpy as np

from oddflow_detectors.compiled import lean_kernel
from oddflow_detectors.estimator import Array
from oddflow_detectors.numerics.rows import at_most

_FITTED_DOCUMENTS = 2000  # the topics are learned from a sample of this size, which bounds the time
_SWEEPS = 15  # updates of a document's mixture; a fixed number, so that it does not depend on its batch


class Topics:
    def __init__(self, documents: Any, topics: int, random_state: int | None) -> None:
        from sklearn.decomposition import LatentDirichletAllocation

        sample = at_most(_FITTED_DOCUMENTS, np.arange(documents.shape[0]), np.random.default_rng(random_state))
        weights = LatentDirichletAllocation(topics, random_state=random_state).fit(documents[sample]).components_
        self.words: Array = weights / weights.sum(axis=1, keepdims=True)  # topics by words

    def mixtures(self, documents: Any) -> Array:
        """Documents by topics, each row summing to 1. scikit-learn's own inference loops over them in Python."""
        mixtures = np.full((documents.shape[0], len(self.words)), 1 / len(self.words))
        sparse = (documents.indptr.astype(np.int64), documents.indices.astype(np.int64), documents.data.astype(float))
        _fold_in(*sparse, self.words.T.copy(), np.empty(len(self.words)), mixtures)
        return mixtures


@lean_kernel
def _fold_in(starts: Array, words: Array, counts: Array, by_word: Array, expected: Array, mixtures: Array) -> None:
    """Expectation-maximisation with the topics held fixed, under a prior of one word spread over all topics."""
    topics = len(expected)
    for document in range(len(mixtures)):
        mixture = mixtures[document]
        for _ in range(_SWEEPS):
            length = 1.0
            for topic in range(topics):
                expected[topic] = 0.0
            for entry in range(starts[document], starts[document + 1]):
                chances, total = by_word[words[entry]], 0.0
                for topic in range(topics):
                    total += mixture[topic] * chances[topic]
                weight = counts[entry] / total
                for topic in range(topics):
                    expected[topic] += weight * chances[topic]
                length += counts[entry]
            for topic in range(topics):
                mixture[topic] = (mixture[topic] * expected[topic] + 1 / topics) / length
