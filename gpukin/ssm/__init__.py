"""Diagnosis by spatial covariance patterns. Arrays in, arrays out."""
