"""Finding and running model files, built in or not."""
