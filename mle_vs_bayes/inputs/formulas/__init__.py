"""A formula and a table as model matrices."""
