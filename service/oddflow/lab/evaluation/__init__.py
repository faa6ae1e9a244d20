"""Labelled traffic: training a per-flow forest on it, and judging detection against it."""
