"""A table's columns as numbers, categories, events and counts."""
