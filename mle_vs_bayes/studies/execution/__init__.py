"""Running replicates: here, in workers or on a cluster."""
