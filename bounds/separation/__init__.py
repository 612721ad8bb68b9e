"""Separations between architectures: sparse retrieval and succinctness."""
