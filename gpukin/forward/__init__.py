"""Integrals and convolutions of curves, and the weights of frames."""
