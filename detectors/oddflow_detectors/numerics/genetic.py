"""The one genetic algorithm. A population is individuals by genes, and a gene may itself be an array."""

from collections.abc import Callable

import numpy as np

from oddflow_detectors.estimator import Array


def next_generation(
    population: Array, fitness: Array, mutate: Callable[[Array], Array], mutation_rate: float, rng: np.random.Generator
) -> Array:
    """The fittest individual, then children by tournaments of two, uniform crossover and mutation.

    `mutate` is given the genes that were drawn for mutation, and returns their replacements.
    """
    size, genes = population.shape[:2]
    one, other = rng.integers(size, size=(2, 2, size))
    mothers, fathers = np.where(fitness[one] >= fitness[other], one, other)
    parent = np.where(rng.random((size, genes)) < 0.5, mothers[:, None], fathers[:, None])
    children: Array = population[parent, np.arange(genes)]
    mutated = rng.random((size, genes)) < mutation_rate
    children[mutated] = mutate(children[mutated])
    children[0] = population[fitness.argmax()]
    return children
