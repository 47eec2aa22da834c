"""How close a claim is to what is already known."""
