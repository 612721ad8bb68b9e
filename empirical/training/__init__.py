"""One training loop for every experiment."""

from empirical.training.loop import Adam, History, Schedule, constant, cosine, train

__all__ = ["Adam", "History", "Schedule", "constant", "cosine", "train"]
