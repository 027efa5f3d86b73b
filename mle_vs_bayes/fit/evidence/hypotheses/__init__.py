"""Tests of one value of one row, by both schools."""
