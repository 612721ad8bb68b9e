"""Where, and on how many threads, to train. Torch is imported only where it must be asked."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from bounds.core import InputError


def check_device(device: str, *, on_this_machine: bool = True) -> None:
    """Refuse a device that is misspelt, or that this machine should have and does not."""
    chosen = re.fullmatch(r"cpu|cuda(?::(\d{1,4}))?", str(device))
    if not chosen:
        raise InputError(f"device must be cpu, cuda or cuda:INDEX, not {device!r}")
    if device != "cpu" and on_this_machine:
        import torch

        if int(chosen[1] or 0) >= (count := torch.cuda.device_count()):
            raise InputError(f"device {device} is not available: this PyTorch sees {count} CUDA devices")


@contextmanager
def one_thread() -> Iterator[None]:
    """Run torch on one thread. Small models gain nothing from more, and the count changes the rounding."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
