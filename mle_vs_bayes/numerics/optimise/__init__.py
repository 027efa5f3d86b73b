"""Local maxima of a log density, and their Hessians."""
