"""What to ask each scholarly index, and how to read its answer. Nothing here does any I/O.

Retractions and corrections come from Crossref and OpenAlex, which are also asked about the DOIs that the others gave. A
withdrawal is read from arXiv's comment.
"""
