"""How things get into the library: files that are read, and feeds that are followed."""
