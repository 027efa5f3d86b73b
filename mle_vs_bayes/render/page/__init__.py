"""The kit that every page is made with: blocks, numbers, figures, files."""
