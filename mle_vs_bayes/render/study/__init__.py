"""A study in words, tables and figures, in the style of the comparison's report."""
