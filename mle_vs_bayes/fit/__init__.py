"""Both fits of a PyMC model. Nothing here prints, plots, writes or knows a built-in model."""
