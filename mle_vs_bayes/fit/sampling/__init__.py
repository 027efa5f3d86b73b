"""Draws from a posterior, and the checks on them."""
