"""Receptor occupancy from a baseline and a blocked scan."""
