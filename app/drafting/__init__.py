"""Drafting a study from a file: what its names and values settle, and a choice for what they do not."""
