"""Maxima, profiles and least squares on plain callables and arrays, with no PyMC."""
