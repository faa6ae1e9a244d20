"""Seeded, labelled traffic: what the shipped forest is trained on, and what tests and the demo replay."""
