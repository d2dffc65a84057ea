"""Each analysis of scans or maps: objects in, plain findings out."""
