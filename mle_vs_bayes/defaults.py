"""Defaults that the command line and the Python interface share."""

CI_PROB = 0.95
SEED = 1
DRAWS = 1000
CHAINS = 4
MOST_MODELS = 8

REPLICATES = 1000
# Smaller runs would often fail the sampler's checks, and cost more in retries than they save.
STUDY_CHAINS = 2
STUDY_DRAWS = 1000
MOST_POINTS = 500
MOST_LOOKS = 20
PRIOR = "prior"
STUDY_FILES = ("report.html", "report.md", "summary.csv", "summary.tex", "replicates.csv")
