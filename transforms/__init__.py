"""Pure functions on frames. Nothing here reads or writes a file."""
