"""One HTTP client for each venue."""
