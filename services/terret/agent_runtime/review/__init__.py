"""Looking back at a run: what its model was sent, the files that it left, and running it again."""
