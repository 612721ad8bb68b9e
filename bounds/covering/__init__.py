"""Covering numbers, from one matrix to a whole Transformer."""
