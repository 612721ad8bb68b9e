"""Attention in a running model: finding it, the POD of its heads, and narrower heads."""
