"""The task queue: what is submitted, which agent gets it, and how its work is checked and merged."""
