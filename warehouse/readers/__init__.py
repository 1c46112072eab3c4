"""Readers that turn a table file of any format into batches of numbered rows."""
