"""A text file as sequences of token ids, by the model's own tokenizer."""

import os
import re
import unicodedata
from importlib.util import find_spec
from pathlib import Path

from bounds.core import InputError
from empirical.audits.network.network import Network
from empirical.inputs.checkpoints.files import first_line
from empirical.store.readers.text import read_text

WINDOW = 128
MAX_TOKENS = 2048
_MAX_CHARACTERS = 100 * MAX_TOKENS


def token_sequences(path: str | os.PathLike[str], network: Network) -> tuple[list[list[int]], list[str]]:
    """Each paragraph is a sequence, or several if it is longer than the window. Also gives notes."""
    if not os.path.exists(path):
        raise InputError(f"text must name a file, and there is no {os.fspath(path)[:80]!r}")
    if not network.vocabulary:
        raise InputError(f"{network.name} does not read text: pass tensors or a .npy file as inputs")
    if find_spec("tokenizers") is None:
        raise InputError("reading text needs a tokenizer: pip install 'transformer-bounds[hf]'")
    from tokenizers import Tokenizer

    if (file := network.checkpoint.fetch("tokenizer.json")) is None:
        raise InputError(f"{network.name} comes with no tokenizer.json: pass token ids as inputs")
    try:
        tokenizer = Tokenizer.from_file(str(file))
    except Exception as error:
        raise InputError(f"{file} is not a tokenizer: {first_line(error)}") from error
    text = read_text(Path(path))
    tokenizer.no_padding()
    tokenizer.enable_truncation(min(WINDOW, network.shape[0] or WINDOW))
    shortened = [f"Only the start of the text was used: at most {MAX_TOKENS:,} tokens."]
    sequences: list[list[int]] = []
    tokens = 0
    for paragraph in filter(str.strip, re.split(r"\n\s*\n", text[:_MAX_CHARACTERS])):
        encoded = tokenizer.encode(unicodedata.normalize("NFC", " ".join(paragraph.split())))
        for window in (encoded, *encoded.overflowing):
            tokens += len(window.ids)
            if tokens > MAX_TOKENS:
                return sequences, shortened
            if window.ids:
                sequences.append(window.ids)
    return sequences, shortened if len(text) > _MAX_CHARACTERS else []
