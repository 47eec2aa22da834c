"""What a person sees of a workspace: its files and its git status."""
