"""The parts that the methods share: neighbours, clustering, evolution, scaling and metrics."""
