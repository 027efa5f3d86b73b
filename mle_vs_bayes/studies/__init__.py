"""Repeated sampling: simulate from a model, refit both ways, and count."""
