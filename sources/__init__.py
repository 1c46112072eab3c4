"""A folder for each kind of source, with its keys, fetching and parsing."""
