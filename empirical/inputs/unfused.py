"""Running a model through its own Python code."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def unfused_attention() -> Iterator[None]:
    """Switch off torch's fused attention path, as a ``with`` block or a decorator.

    In evaluation mode and without gradients, that path runs a whole encoder layer as one kernel. It skips a
    subclass's overrides and replaced submodules, so it computes another model than the one that was trained.
    """
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)
