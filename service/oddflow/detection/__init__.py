"""The two stages of the hybrid, applied to windows."""
