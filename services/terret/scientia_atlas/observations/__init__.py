"""Turns the calls that users make into observations, and those into evidence."""
