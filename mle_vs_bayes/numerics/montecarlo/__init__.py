"""Importance sampling, independence Metropolis and bridge sampling."""
