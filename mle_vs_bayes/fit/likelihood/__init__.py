"""The likelihood: one interface, and a class for each structure that has shortcuts."""
