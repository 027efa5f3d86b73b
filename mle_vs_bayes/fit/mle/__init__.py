"""The maximum of a likelihood, with a status and an interval for each quantity."""
