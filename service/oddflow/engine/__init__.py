"""The one path from flows to alerts."""
