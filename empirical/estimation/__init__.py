"""α straight from a data set."""
