"""α straight from a data set: train over a range of head dimensions, fit, and check the premise."""
