"""The figures, one to a file. Each is a set of small panels, so that it can wrap on a phone."""
