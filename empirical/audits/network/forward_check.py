"""The forward check: the rebuilt model against the real one."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import torch
from torch import Tensor

from bounds.core import InputError
from empirical.audits.network.network import Network
from empirical.audits.network.real_model import in_precision, is_stock
from empirical.audits.network.samples import MAX_PROBE
from empirical.audits.network.steps import Context, alone, main_input, run
from empirical.inputs.checkpoints.files import first_line
from empirical.inputs.examples import Examples
from empirical.inputs.models import precision_of, running
from empirical.inputs.purity import check_is_as_trained

CHECK_TOLERANCE = 1e-4
_SHORT = 16
_EXACT_ANGLES = 256
"""Real models compute rotary angles in float32, so past this many tokens the tolerance grows with N."""


def check_forward(network: Network, batches: Sequence[Examples] = (), N: int | None = None) -> float:
    """The largest relative error on a random input, and on the user's longest and shortest."""
    probe = _probe(network, batches, N)
    by_length = {network.length(batch): batch[:2] for batch in batches}
    probes = [probe, *(by_length[size] for size in by_length if size in (min(by_length), max(by_length)))]
    if network.example and network.module is not None:
        # A second call shows a state that the first has left.
        probes.append(probe)
        # The bounds are for the lengths of the user's inputs, or else for every length up to N.
        if (N or network.shape[0] not in by_length) and not network.has_one_shape:
            probes += _shorter(network, probe)
        precision = precision_of(network.module) or torch.float32
        for batch in filter(lambda batch: batch.labelled, batches):
            check_is_as_trained(network.module, in_precision(batch, precision))
    return max(compared(network, batch)[2] for batch in probes)


def _shorter(network: Network, probe: Examples) -> Iterator[Examples]:
    """The probe's first two tokens and its first half, where the real model takes them."""
    longest = network.shape[0]
    # One token would be broadcast against a table of positions that fits only the whole length.
    for size in 2, max(2, longest // 2):
        short = probe.map(lambda x: x[:, :size] if x.shape[1:2] == (longest,) else x)  # noqa: B023
        runs = False
        with suppress(Exception), running():
            runs = callable(network.real) and bool(network.real(short).isfinite().all())
        if runs:
            yield short


def _probe(network: Network, batches: Sequence[Examples], N: int | None) -> Examples:
    """A fixed random input, long enough to exercise positions and sliding windows.

    It has the ``N`` tokens that were asked for. Otherwise a library's model gets a few more than its window,
    and a user's own code as many as the bounds will cover.
    """
    (longest, *rest), generator = network.shape, torch.Generator().manual_seed(0)
    window = network.settings.get("sliding_window", 0)
    wanted = _SHORT + (window if window < MAX_PROBE else 0)
    if network.module is not None and not is_stock(network.module):
        wanted = network.covered_length(batches)
    tokens = min(N or wanted, longest or MAX_PROBE, MAX_PROBE)
    if network.example or network.has_one_shape:
        tokens = longest
    if network.vocabulary:
        drawn = torch.randint(network.vocabulary, (1, tokens), generator=generator)
    else:
        drawn = torch.randn(1, tokens, *rest, generator=generator, dtype=torch.float64)
    example = network.example or alone(drawn[0])
    return example.map(lambda tensor: drawn if tensor is main_input(example) else tensor)


def rebuilt_outputs(network: Network, batch: Examples) -> Tensor:
    """Run the rebuilt network on a batch. The result is (examples, tokens, width)."""
    context = Context([batch])
    return torch.stack(run(network.steps, context.sequences(), context))


def compared(network: Network, batch: Examples) -> tuple[Tensor, Tensor, float]:
    """The real and the rebuilt logits, and their difference over the largest. Too much of it is an error."""
    if isinstance(network.real, str):
        raise InputError(f"the forward check cannot be run: {network.real}")
    try:
        with running():
            real = network.real(batch).double()
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"the real model could not be run for the forward check ({type(error).__name__}: "
            f"{first_line(error)}): --no-check, or check=False, skips it"
        ) from error
    rebuilt = rebuilt_outputs(network, batch)
    if real.ndim == 2:
        # A layout need not say that its classifier reads the first position.
        real, rebuilt = real[:, None], rebuilt[:, :1]
    elif real.shape[1] == 1:
        # nanoGPT gives the last position alone.
        rebuilt = rebuilt[:, -1:]
    link, unlink = network.link or (torch.clone, torch.clone)
    difference = (link(rebuilt) - real).abs_() if real.shape == rebuilt.shape else torch.tensor(torch.inf)
    mask = batch.named_inputs.get("attention_mask")
    if mask is not None and mask.shape == difference.shape[:2]:
        # Libraries differ on the output of a padding token that sees no key.
        difference = difference[mask.cpu() != 0]
    found = float(difference.max() / real.abs().max().clamp(min=1e-300))
    tokens, rotary = network.length(batch), any(step.turns for step in network.attentions)
    allowed = CHECK_TOLERANCE * max(1, rotary * tokens / _EXACT_ANGLES)
    if not found <= allowed:
        advice = "Is the layout or a setting wrong?"
        if network.example:
            advice = "Does it mix its batch, or keep a state? If it needs one length, give inputs and no N."
        raise InputError(
            f"the forward check failed: as {network.family}, on {tokens} tokens, the rebuilt model "
            f"differs from the real one by {found:.2g}, where {allowed:.2g} is allowed. {advice}"
        )
    return unlink(real), rebuilt, found
