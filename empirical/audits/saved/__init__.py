"""A model read from its files: tensors, configuration, layouts and adapters."""
