"""A bound as text and as LaTeX."""
