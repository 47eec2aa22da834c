"""The reports of research runs: keeping them, and writing them as Markdown and BibTeX."""
