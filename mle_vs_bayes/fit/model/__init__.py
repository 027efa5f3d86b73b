"""A PyMC model taken apart: its factors, quantities, ranges and priors."""
