"""Tables in, exponents out."""
