"""A user's model as blocks of `bounds.covering`: its steps, its norms, and the checks on them."""
