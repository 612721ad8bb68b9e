"""The forward check: the rebuilt model against the real one."""

from collections.abc import Sequence

from torch import Tensor

from bounds.core import InputError
from empirical.audits.network import samples
from empirical.audits.network.opening import Model
from empirical.audits.network.real_model import Forward
from empirical.audits.network.steps import run
from empirical.audits.saved.files import first_line
from empirical.audits.saved.network import Network
from empirical.inputs.models import running

CHECK_TOLERANCE = 1e-4
_SHORT = 16
_EXACT_ANGLES = 256
"""Real models compute rotary angles in float32, so past this many tokens the tolerance grows with N."""


def check_forward(model: Model, probes: Sequence[Tensor] = ()) -> float:
    """The largest relative error on these inputs, or a random one. A check that fails raises an error."""
    if isinstance(model.real, str):
        raise InputError(f"the forward check cannot be run: {model.real}")
    network, errors = model.network, []
    rotary = any(attention.frequencies is not None for attention in network.attentions)
    for probe in probes or probes_for(model):
        tokens = samples.length(probe, network)
        allowed = CHECK_TOLERANCE * max(1, rotary * tokens / _EXACT_ANGLES)
        errors.append(forward_error(network, model.real, probe))
        if not errors[-1] <= allowed:
            advice = "Is the layout or a setting wrong?"
            if network.traced_shape:
                advice = "Does it change a tensor in place, or does its arithmetic depend on the length?"
            raise InputError(
                f"the forward check failed: as {network.family}, on {tokens} tokens, the rebuilt model "
                f"differs from the real one by {errors[-1]:.2g}, where {allowed:.2g} is allowed. {advice}"
            )
    return max(errors)


def probes_for(model: Model, sequences: Sequence[Tensor] = (), N: int | None = None) -> list[Tensor]:
    """A random input that is long enough to show what length changes, and the user's longest and shortest.

    It has the ``N`` tokens that were asked for. Otherwise a library's model gets a few more than its window,
    and a user's own code as many as the bounds will cover.
    """
    network = model.network
    windows = [a.window + _SHORT for a in network.attentions if a.window and a.window < samples.MAX_PROBE]
    usual = max([_SHORT, *windows]) if model.stock else samples.covered_length(network, sequences)
    own = {len(x): x for x in sequences}
    random = samples.probe(network, model.checkpoint.config, min(N or usual, samples.MAX_PROBE))
    return [random, *(own[size] for size in {min(own, default=0), max(own, default=0)} & own.keys())]


def forward_error(network: Network, real: Forward, sequence: Tensor) -> float:
    """The largest difference between the real and rebuilt outputs, relative to the largest output."""
    (rebuilt,) = run(network.steps, [sequence])
    try:
        with running():
            output = real(sequence[None].clone())
            expected = (output if isinstance(output, Tensor) else output[0])[0]
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"the real model could not be run for the forward check ({type(error).__name__}: "
            f"{first_line(error)}): --no-check, or check=False, skips it"
        ) from error
    if network.link:
        rebuilt = network.link(rebuilt)
    if expected.ndim == 1:
        # A layout need not say that its classifier reads the first position.
        rebuilt = rebuilt[0]
    elif len(expected) == 1:
        # nanoGPT gives the last position alone.
        rebuilt = rebuilt[-1:]
    if expected.shape != rebuilt.shape:
        return float("inf")
    return float((rebuilt - expected).abs_().max() / expected.abs().max().double().clamp(min=1e-300))
