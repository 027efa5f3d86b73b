"""Interactive lessons, whose every number is computed from the toolkit's own models."""
