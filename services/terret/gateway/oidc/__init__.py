"""Signing in to the dashboard through an OpenID Connect provider."""
