"""Unsupervised outlier scorers. Higher is stranger."""
