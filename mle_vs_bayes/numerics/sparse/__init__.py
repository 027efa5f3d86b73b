"""Sparsity patterns, sparse Cholesky factors, and linear mixed models."""
