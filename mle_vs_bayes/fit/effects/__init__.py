"""Effects in the units of the response: means, contrasts and whole terms, from both fits."""
