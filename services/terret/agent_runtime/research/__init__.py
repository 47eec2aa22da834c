"""How a run uses the research service: its tools, its numbered sources, and research runs."""
