"""A study's figures, one to a file."""
