"""Bambi's models and PreliZ's distributions, as plain PyMC."""
