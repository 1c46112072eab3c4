"""A reader for each format of file. All yield the same batches of rows."""
