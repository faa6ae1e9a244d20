"""What is remembered of the site: which hosts are local, and whom they usually talk to."""
