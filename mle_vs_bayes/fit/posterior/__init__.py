"""What the draws say, and what the prior did."""
