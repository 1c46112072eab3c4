"""The report's sections, a module each. They turn rows of the tables into blocks, and compute no statistics."""
