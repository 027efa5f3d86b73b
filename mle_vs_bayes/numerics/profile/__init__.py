"""Profile likelihoods, and the intervals that are read from them."""
