"""Approximation rates of attention, recurrent and convolutional models."""
