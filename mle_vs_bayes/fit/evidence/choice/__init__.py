"""The criteria for choosing among models of the same observations."""
