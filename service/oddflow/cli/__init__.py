"""The `oddflow` command."""
