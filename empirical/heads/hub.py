"""A Hugging Face model by its name or folder, and a text as sequences of its tokens."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from bounds.core.errors import InputError
from empirical.inputs.checkpoints.adapters import open_saved, without_peft_wrapper
from empirical.inputs.checkpoints.files import read_json
from empirical.inputs.checkpoints.pretrained import load_pretrained, loading
from empirical.inputs.checkpoints.tensors import from_files
from empirical.inputs.examples import Examples
from empirical.inputs.reading import read_inputs
from empirical.store.readers.text import read_text

MAX_CHARACTERS = 10**6
_PIECE = 20_000
"""Characters tokenised at a time. A tokenizer copies much of its input for each window that overflows."""


def opened(model: nn.Module | str | os.PathLike[str], inputs: Any, length: int) -> tuple[nn.Module, Examples]:
    """The module and its examples. Inputs are data, a text file, a text, or a list of texts."""
    text = _text_in(inputs)
    module = load_model(os.fspath(model)) if isinstance(model, str | os.PathLike) else model
    return module, read_inputs(inputs if text is None else token_windows(module, text, length), module)


def _text_in(inputs: Any) -> str | None:
    if isinstance(inputs, Sequence) and not isinstance(inputs, str):
        return "\n\n".join(inputs) if inputs and all(isinstance(item, str) for item in inputs) else None
    if not isinstance(inputs, str | os.PathLike):
        return None
    if os.path.exists(os.path.expanduser(inputs)):
        return read_text(Path(inputs).expanduser())
    if isinstance(inputs, str) and re.search(r"\s", inputs):
        return inputs
    raise InputError(f"there is no text file {os.fspath(inputs)[:80]!r}")


def load_model(name: str) -> nn.Module:
    """With its task head and its settings for generation. An adapter is merged into the weights."""
    checkpoint, adapter = open_saved(name)
    model: Any = without_peft_wrapper(load_pretrained(checkpoint, adapter), merge=True)
    settings = checkpoint.fetch("generation_config.json")
    if settings and model.can_generate():
        with loading(f"the generation_config.json of {name}") as transformers:
            model.generation_config = transformers.GenerationConfig.from_dict(read_json(settings))
    # Its tokenizer is found by this name. An adapter often comes without one.
    model.name_or_path = name
    if adapter and not from_files(name).fetch("tokenizer_config.json"):
        model.name_or_path = adapter.config.get("base_model_name_or_path") or name
    return model


def token_windows(model: Any, text: str, length: int) -> torch.Tensor:
    """Stretches of ``length`` tokens that do not overlap, each with the model's own special tokens."""
    if not getattr(model, "name_or_path", None) or model.main_input_name != "input_ids":
        raise InputError("text needs a Hugging Face language model, for its tokenizer: pass tensors instead")
    if model.config.is_encoder_decoder:
        raise InputError("an encoder-decoder needs a dict of input_ids and decoder_input_ids, not one text")
    longest = getattr(model.config, "max_position_embeddings", None) or length
    if length > longest:
        raise InputError(f"a sequence may have at most {longest} tokens, the model's positions, not {length}")
    pieces = [text[start : start + _PIECE] for start in range(0, min(len(text), MAX_CHARACTERS), _PIECE)]
    path = os.path.expanduser(model.name_or_path)
    source, _, revision = (path, "", "") if os.path.exists(path) else path.partition("@")
    with loading(f"the tokenizer of {model.name_or_path!r}") as transformers:
        options = {"revision": revision or "main", "trust_remote_code": False}
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, **options)
        windows = tokenizer(pieces, truncation=True, max_length=length, return_overflowing_tokens=True)
    full = [window for window in windows["input_ids"] if len(window) == length]
    if not full:
        raise InputError(f"too few tokens: the text, or its tokenizer, gives no sequence of {length}")
    return torch.tensor(full)
