"""What outcomes teach about models."""
