"""PyTensor graphs as functions. Nothing here knows what a model is."""
