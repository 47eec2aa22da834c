"""The library, memory, outside sources, and the checks on what is claimed from them."""
