"""One module for each lesson. Its `material()` computes what the lesson's text shows and quotes."""
