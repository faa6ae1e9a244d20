"""Anomaly and misuse detectors: arrays in, scores out. Higher always means stranger."""
