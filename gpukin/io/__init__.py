"""NIfTI images, tables, BIDS names and sidecars."""
