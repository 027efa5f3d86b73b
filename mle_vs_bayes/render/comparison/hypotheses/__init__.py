"""What a report says of a tested value: its p-value, its Bayes factor and its tipping point."""
