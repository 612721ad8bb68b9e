"""Why the network that was read may not be the user's model. Any such reason makes its bounds indications."""

from collections.abc import Iterator

import torch

from empirical.audits.network.opening import Model
from empirical.audits.network.samples import covered_length
from empirical.audits.network.steps import Embedding, Linear
from empirical.audits.saved.configuration import model_type, unread_keys
from empirical.audits.saved.families import LAYOUTS
from empirical.audits.saved.network import UNEXPLAINED
from empirical.audits.saved.task_heads import TASK_HEADS, named_class


def doubts(model: Model, *, checked: bool, N: int = 0) -> list[str]:
    """``checked`` says whether the forward check was passed, and ``N`` is the length that bounds claim."""
    found = [*model.doubts, *_left_out(model), *([] if checked else _unconfirmed(model))]
    recorded = covered_length(model.network, []) if model.network.example else N
    if recorded < N:
        found.append(f"the module was recorded on {recorded:,} tokens, fewer than N = {N:,}")
    return found


def _left_out(model: Model) -> Iterator[str]:
    """Parts of the model that were not read. The forward check does not run them, so it cannot clear them."""
    network, config = model.network, model.checkpoint.config
    if unexplained := [name for name, reason in network.unused.items() if reason == UNEXPLAINED]:
        yield f"it leaves out {len(unexplained)} tensors that the layout lacks, such as {unexplained[0]}"
    if model.module is not None:
        if network.owner:
            yield f"only the submodule {network.owner!r} was read, and not what the model does around it"
        elif not (network.example or model.stock):
            yield "the module has code of its own, which a layout does not follow"
    elif config.get("model_type"):
        known, (family, task) = model_type(config), named_class(config)
        if not task or (known and family != known.class_prefix):
            yield f"the configuration's architectures, {config.get('architectures')!r:.80}, is no known class"
        elif task != "Model" and not network.head:
            yield f"the task head of {family}{task} was not found or is not known"


def _unconfirmed(model: Model) -> Iterator[str]:
    """Assumptions about the model that stay unconfirmed when the forward check is skipped."""
    network, config, settings = model.network, model.checkpoint.config, model.network.settings
    known, (family, task) = model_type(config), named_class(config)
    own_layout = network.layout in LAYOUTS and config.get("model_type") in network.layout["model_types"]
    if network.example:
        yield "no forward check confirms that the recording computes what the module does"
    elif not (known and own_layout):
        yield f"no forward check confirms that the model computes what the layout {network.family} describes"
    elif model.module is not None:
        yield "no forward check confirms that the live module still computes what its configuration says"
    elif task not in (*TASK_HEADS[network.family], "Model", ""):
        yield f"no forward check confirms the task head of {family}{task}"
    elif unread := unread_keys(config, known):
        yield f"no forward check confirms that the configuration's {', '.join(unread)[:200]} can be ignored"
    elif _tied_but_different(model):
        yield "the configuration ties the output matrix to the embedding, but the two stored tensors differ"
    if guessed := sorted(settings.assumed | settings.overruled):
        values = ", ".join(f"{name} = {settings.used.get(name)}" for name in guessed)
        yield f"no configuration or forward check confirms {values}"


def _tied_but_different(model: Model) -> bool:
    """Whether tied tensors are stored with different values. Versions of `transformers` load either one."""
    first, last = model.network.steps[0], model.network.steps[-1]
    if not (model.network.tied and isinstance(first, Embedding)):
        return False
    if not isinstance(last, Linear) or last.weight.tensor == first.weight.tensor:
        return False
    return not torch.equal(last.weight.read().float(), first.weight.read().T.float())
