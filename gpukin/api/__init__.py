"""The functions that users call on whole scans and studies, and the results that they give."""
