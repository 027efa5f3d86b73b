"""Printable exercises on the lessons, with data that change from sheet to sheet."""
