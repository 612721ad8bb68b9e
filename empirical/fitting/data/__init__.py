"""From a table to the rows that a fit can use."""
