"""The built-in experiments, one module each."""
