"""The one way in: a user's data, model, loss and trainer, and the checks on them."""
