"""Detecting neurotransmitter release. Arrays in, arrays out."""
