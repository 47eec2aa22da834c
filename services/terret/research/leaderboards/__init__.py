"""Results that others have published, kept as prior art."""
