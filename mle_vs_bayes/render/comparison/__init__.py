"""A comparison in words, tables, figures and exports."""
