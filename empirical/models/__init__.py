"""Torch modules that are exactly the theorems' classes."""
