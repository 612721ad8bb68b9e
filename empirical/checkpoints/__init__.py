"""From a user's model to the blocks of `bounds.covering`."""
