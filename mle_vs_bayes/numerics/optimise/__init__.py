"""Local maxima, and their shape."""
