"""The range of each parameter in the likelihood, and how it is found."""
