"""What enough publishable evidence shows of a model or its provider."""
