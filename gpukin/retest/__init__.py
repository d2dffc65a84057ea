"""Test-retest metrics, and comparing methods by them. Arrays in, arrays out."""
