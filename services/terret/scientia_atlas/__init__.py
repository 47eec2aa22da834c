"""Observes and probes models, learns their traits for the router, and publishes them with their evidence."""
