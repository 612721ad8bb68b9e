"""A model read from its tensors by a layout, without running it."""
