"""Results as sentences, tables, figures and files. Nothing here fits."""
