"""The lessons: a small site whose every number comes from the fits."""
