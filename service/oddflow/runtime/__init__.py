"""The threads of a running sensor. `oddflow.wiring` puts them together."""
