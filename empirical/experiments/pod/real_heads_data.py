"""A trained model's heads on text: their queries, keys and values, by the audit's rebuilt forward pass."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec

import torch
from torch import Tensor, nn

from bounds.core import InputError
from empirical.audits.network import steps
from empirical.audits.network.forward_check import check_forward
from empirical.audits.network.opening import Model, open_model
from empirical.audits.saved.network import Network
from empirical.audits.text import load_tokenizer
from empirical.training.streams import stream

UNTRAINED = "untrained"
"""In place of a model's name: a small random Transformer on bytes, which needs no download."""

MIN_SEQUENCES = 30
_UNTRAINED_WIDTH = 32
_TOKENS_AT_ONCE = 2048

Place = tuple[int, int]
"""A layer and a head."""


@dataclass(frozen=True)
class Head:
    """One head on a batch of sequences. A logit is a query times a key."""

    queries: Tensor
    """(sequences, N, head dimension)"""
    keys: Tensor
    values: Tensor
    """In coordinates in which lengths are those after the output projection."""
    hidden: Tensor
    """(query, key): whether the mask hides that key from that query."""


def open_named(name: str) -> Model:
    if name == UNTRAINED:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            layer = nn.TransformerEncoderLayer(_UNTRAINED_WIDTH, 2, _UNTRAINED_WIDTH, batch_first=True)
        return open_model(nn.TransformerEncoder(layer, 2), None, {}, None)
    if find_spec("transformers") is None:
        raise InputError("running a real model needs transformers: pip install 'transformer-bounds[hf]'")
    return open_model(name, None, {}, None)


def check_model(name: str, text: str, places: Collection[Place], *, N: int, widest: int) -> None:
    """Refuse what could not be run, and compare the rebuilt model with the real one."""
    model = open_named(name)
    attentions = model.network.attentions
    for layer, head in places:
        if layer >= len(attentions):
            raise InputError(f"layers must be from 0 to {len(attentions) - 1} for {name}, not {layer}")
        if head >= attentions[layer].H:
            raise InputError(f"heads must be from 0 to {attentions[layer].H - 1} for {name}, not {head}")
    if widest >= (dimension := attentions[0].q.weight.shape[0] // attentions[0].H):
        raise InputError(f"m_h must be below {dimension}, the head dimension of {name}, not {widest}")
    if (longest := model.network.longest or N) < N:
        raise InputError(f"N must be at most {longest}, the number of positions of {name}, not {N}")
    text_windows(name, model, text, N=N, most=MIN_SEQUENCES)
    check_forward(model)


def text_windows(name: str, model: Model, text: str, *, N: int, most: int) -> list[Tensor]:
    """Up to ``most`` different stretches of N tokens that do not overlap, in random order."""
    if name == UNTRAINED:
        content = text.encode()
        windows = [tuple(content[start : start + N]) for start in range(0, len(content), N)]
    else:
        tokenizer = load_tokenizer(model)
        tokenizer.enable_truncation(N)  # each window gets the model's own special tokens
        encoded = tokenizer.encode(text)
        windows = [tuple(window.ids) for window in (encoded, *encoded.overflowing)]
    full = [window for window in dict.fromkeys(windows) if len(window) == N]
    if len(full) < MIN_SEQUENCES:
        raise InputError(
            f"the text gives {len(full)} different sequences of {N} tokens, and {MIN_SEQUENCES} are needed"
        )
    order = torch.randperm(len(full), generator=stream(0, "windows"))
    ids = torch.tensor([full[index] for index in order[:most].tolist()])
    if name != UNTRAINED:
        return list(ids)
    return list(torch.randn(256, _UNTRAINED_WIDTH, generator=stream(0, "bytes"), dtype=torch.float64)[ids])


def extract(
    network: Network, sequences: Sequence[Tensor], places: Collection[Place]
) -> Iterator[tuple[Place, Head]]:
    """The heads at these places, layer by layer. The model is run once, and only as far as it must be."""
    layers = {attention: layer for layer, attention in enumerate(network.attentions)}
    N, left = len(sequences[0]), set(places)
    size = max(1, _TOKENS_AT_ONCE // N)
    chunks = [list(sequences[start : start + size]) for start in range(0, len(sequences), size)]
    found: dict[Place, list[list[Tensor]]] = defaultdict(list)

    def watch(attention: steps.Attention, weights: steps.HeadWeights, inputs: list[Tensor]) -> None:
        if not (heads := sorted(head for layer, head in left if layer == layers[attention])):
            return
        own = steps.HeadWeights(
            *(part[heads] for part in (weights.query, weights.key, weights.value, weights.output))
        )
        projected = [attention.project(own, x) for x in inputs]
        queries, keys, values = (torch.stack(parts, 1) for parts in zip(*projected, strict=True))
        # W_O has the lengths of its triangular factor, which keeps the values as narrow as the head.
        values = values @ torch.linalg.qr(own.output, mode="r").R.mT[:, None]
        for head, *parts in zip(heads, queries, keys, values, strict=True):
            found[layers[attention], head].append([part.float() for part in parts])

    for step in network.body:
        for index, chunk in enumerate(chunks):
            chunks[index] = steps.run([step], chunk, watch)
        for place in sorted(found):
            queries, keys, values = (torch.cat(parts) for parts in zip(*found.pop(place), strict=True))
            left.remove(place)
            yield place, Head(queries, keys, values, network.attentions[place[0]].hidden(N))
        if not left:
            return
