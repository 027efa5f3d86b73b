"""A file as a table."""
