"""A user's model and data to a learning curve: measured, predicted by twins, and under each guarantee."""
