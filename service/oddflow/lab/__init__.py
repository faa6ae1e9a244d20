"""Scenes, training, evaluation and the papers' experiments. A sensor imports none of it."""
