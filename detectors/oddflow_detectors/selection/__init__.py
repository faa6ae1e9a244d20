"""Feature selection and extraction."""
