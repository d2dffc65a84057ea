"""The studies that print the figures of docs/validation.md, and the truth that they rest on."""
