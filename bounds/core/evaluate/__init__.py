"""From a formula to numbers: wide floats, integrals, free parameters and precision."""
