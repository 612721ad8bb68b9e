"""Real text that needs no download, from Python's standard library. This module does not import torch.

The texts differ between Python versions, so a stored run should hold `text_digest` among its settings.
"""

import hashlib
import re
import sys
import sysconfig
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np

from bounds.core import InputError, unknown

TextName = Literal["prose", "source"]

ALPHABET = "\n" + "".join(map(chr, range(32, 127)))
"""A character's id is its place here. Characters outside printable ASCII are read as a question mark."""

VOCABULARY = len(ALPHABET)


@cache
def standard_text(name: TextName) -> str:
    """The language reference (``"prose"``, about 0.35 million characters) or the modules' ``"source"``.

    The source has about 4 million. A paragraph is kept once, since a repeat would put held-out text among the
    training text.
    """
    if name == "prose":
        from pydoc_data.topics import topics

        paragraphs = [" ".join(paragraph.split()) for paragraph in _paragraphs("\n\n".join(topics.values()))]
    elif name == "source":
        files = [Path(sysconfig.get_path("stdlib"), f"{module}.py") for module in sys.stdlib_module_names]
        modules = [file.read_text("utf-8", "replace") for file in sorted(files) if file.is_file()]
        paragraphs = _paragraphs("\n\n".join(modules))
    else:
        raise InputError(unknown("text", str(name), ("prose", "source")))
    return "\n".join(filter(None, dict.fromkeys(paragraphs)))


def _paragraphs(text: str) -> list[str]:
    return re.split(r"\n\s*\n", text)


def text_digest(name: TextName) -> str:
    """Changes whenever the text does."""
    return hashlib.sha256(standard_text(name).encode()).hexdigest()[:16]


def character_windows(text: str, length: int, count: int | None = None) -> np.ndarray:
    """Cut a text into windows of character ids that do not overlap, in the text's order.

    To predict the next character from N of them, take ``length = N + 1``, and use ``ids[:, :-1]`` as the
    inputs and ``ids[:, 1:]`` as the targets.

    Args:
        text: Any text.
        length: Characters in a window.
        count: How many windows to take, spread evenly over the text. By default all.

    Returns:
        Ids below `VOCABULARY`, of shape (windows, length).

    Example:
        >>> character_windows("a cab", 2).tolist()
        [[66, 1], [68, 66]]
    """
    available = len(text) // length
    if (count or 1) > available:
        raise InputError(f"the text holds {available:,} windows of {length} characters, not {count or 1:,}")
    id_of_byte = np.full(128, ALPHABET.index("?"), dtype=np.int64)
    id_of_byte[list(ALPHABET.encode())] = np.arange(VOCABULARY)
    characters = np.frombuffer(text.encode("ascii", "replace"), np.uint8, available * length)
    windows = characters.reshape(available, length)
    if count:
        windows = windows[np.arange(count) * available // count]
    return id_of_byte[windows]
