"""`terret backup` and `terret restore FILE`."""
