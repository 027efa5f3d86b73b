"""Defaults of a study that the command line and the Python interface share."""

REPLICATES = 1000
# In each of four chains. Fewer would often fail the sampler's checks and cost more in retries.
DRAWS = 500
