"""Tests of one value and comparisons of models: p-values, Bayes factors and LOO."""
