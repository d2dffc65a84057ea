"""One short module for each command: load, analyse, save."""
