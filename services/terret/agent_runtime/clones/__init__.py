"""Copies of a workspace in which agents work apart, and the merges that bring their work back."""
