"""One module for each lesson. Its `numbers` draws data, and returns them with the answers.

Data are drawn so that the words of the solutions hold for every sheet.
"""
