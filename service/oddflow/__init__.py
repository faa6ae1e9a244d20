"""Streaming network anomaly detection."""
