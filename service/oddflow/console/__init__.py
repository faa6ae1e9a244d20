"""What users see of a sensor: the store, the web server, notifiers and metrics."""
