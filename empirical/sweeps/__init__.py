"""From a grid of runs to stored records."""
