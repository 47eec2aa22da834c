"""What is known of each model: the list of traits, the evidence, and what is learned from it."""
