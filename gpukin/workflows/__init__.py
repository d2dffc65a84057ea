"""Files in, files out: one function per job."""
