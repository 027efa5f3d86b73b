"""Priors that replace a model's own."""
