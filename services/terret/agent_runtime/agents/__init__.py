"""Named agents: instructions, tools and a model preference in a Markdown file, and how each has done."""
