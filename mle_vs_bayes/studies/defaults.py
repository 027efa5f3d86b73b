"""What a study's command line and its Python interface share."""

REPLICATES = 1000
# Smaller runs would often fail the sampler's checks, and cost more in retries than they save.
CHAINS = 2
DRAWS = 1000
MOST_POINTS = 500

PRIOR = "prior"
FILES = ("report.html", "report.md", "summary.csv", "replicates.csv")
