"""Skills: the library, retrieval, reliability, mining and promotion."""
