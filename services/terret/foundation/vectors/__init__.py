"""Search by embeddings and keywords in Qdrant, as a copy of points that Postgres holds. Start at `index.py`."""
