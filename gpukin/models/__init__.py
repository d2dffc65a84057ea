"""PET models: each builds a shared design, calls a solver and names the results."""
