"""Every column, table and study key, defined once."""
