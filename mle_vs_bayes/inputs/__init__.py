"""What users hand us: table files, formulas, prior text and model files."""
