"""The defaults that the estimators and the command line share."""

SEEDS = 100
SIZE = "best"
FLOOR = 0.01
FWHM = 6.0
