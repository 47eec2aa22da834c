"""A person's decision on a candidate."""
