"""Backends: compile, launch and chunk kernels. Knows nothing of PET."""
