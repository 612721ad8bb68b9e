"""A saved model: its files, its tensors, its adapter, and the module that they make."""
