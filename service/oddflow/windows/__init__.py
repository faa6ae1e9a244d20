"""Sliding windows over flows, by scope and horizon."""
