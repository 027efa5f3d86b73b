"""What a study's command line and its Python interface share."""

REPLICATES = 1000
# In each of four chains. Fewer would often fail the sampler's checks and cost more in retries.
DRAWS = 500
MOST_POINTS = 500

PRIOR = "prior"
FILES = ("report.html", "report.md", "summary.csv", "replicates.csv")
