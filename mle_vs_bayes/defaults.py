"""Defaults that the command line and the Python interface share."""

CI_PROB = 0.95
SEED = 1
DRAWS = 1000
CHAINS = 4
