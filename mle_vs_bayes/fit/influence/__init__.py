"""What the prior did: the posterior without it, and the measures of the difference."""
