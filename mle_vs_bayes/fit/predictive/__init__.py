"""What each fit predicts for observations."""
