"""One module per kernel: the tables that it reads, and its float64 NumPy twin."""
