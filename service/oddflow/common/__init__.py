"""What every other package shares: flows, alerts, settings and the tools of compiled code."""
