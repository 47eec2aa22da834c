"""Measures a model with tasks that are generated from a seed and scored by code."""
