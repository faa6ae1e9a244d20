"""Sends stored alerts on. Nothing here runs unless the settings name a destination."""
