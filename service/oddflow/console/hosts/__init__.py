"""What is known of a host, put together from the store and the history, and an incident's report."""
