"""How well each skill has worked."""
