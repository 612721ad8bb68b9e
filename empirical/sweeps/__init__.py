"""From a grid of runs to stored records."""

from empirical.sweeps.own import sweep

__all__ = ["sweep"]
