"""A user's own module as steps: `tape` records its forward pass, and `operations` reads it."""
