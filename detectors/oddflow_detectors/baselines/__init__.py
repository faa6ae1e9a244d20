"""Online baselines: what is usual for one host or service, by time of day."""
