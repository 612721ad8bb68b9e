"""A user's own module as steps: `graph` records its forward pass, and `operations` reads it."""
