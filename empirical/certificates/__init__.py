"""Weight codes, and guarantees for one trained model."""
