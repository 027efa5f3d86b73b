"""The report of a choice between models."""
