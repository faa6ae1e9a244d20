"""The HTTP API and the web page. They read the store, and know nothing of capture or detection."""
