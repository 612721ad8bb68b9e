"""What the theory says about a trained model."""
