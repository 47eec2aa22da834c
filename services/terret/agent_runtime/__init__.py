"""The loop, its tools and their sandbox."""
