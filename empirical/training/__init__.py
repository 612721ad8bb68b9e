"""One training loop for every experiment. It loads on first use, so that `texts` needs no torch."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Adam", "History", "Schedule", "constant", "cosine", "train"]

if TYPE_CHECKING:
    from empirical.training.loop import Adam, History, Schedule, constant, cosine, train
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("empirical.training.loop"), name)
