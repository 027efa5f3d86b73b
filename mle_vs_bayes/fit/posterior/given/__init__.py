"""Draws that the user brings: read, checked against the model, and used in place of ours."""
