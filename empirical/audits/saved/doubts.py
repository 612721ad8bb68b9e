"""Why the network that a layout describes may not be the user's model."""

from collections.abc import Iterator

import torch

from empirical.audits.network.network import Network
from empirical.audits.network.real_model import is_stock
from empirical.audits.network.steps import Embedding, Linear
from empirical.audits.saved.configuration import model_type, unread_keys
from empirical.audits.saved.families import LAYOUTS, Layout
from empirical.audits.saved.settings import Settings
from empirical.audits.saved.task_heads import TASK_HEADS, named_class

UNEXPLAINED = "the layout has no place for it"


def left_out(network: Network, owner: str) -> Iterator[str]:
    """`Network.left_out`. ``owner`` names the smallest submodule that holds every tensor used."""
    config = network.checkpoint.config
    if unexplained := [name for name, reason in network.unused.items() if reason == UNEXPLAINED]:
        yield f"it leaves out {len(unexplained)} tensors that the layout lacks, such as {unexplained[0]}"
    if network.module is not None:
        if owner:
            yield f"only the submodule {owner!r} was read, and not what the model does around it"
        elif not is_stock(network.module):
            yield "the module has code of its own, which a layout does not follow"
    elif config.get("model_type"):
        known, (family, task) = model_type(config), named_class(config)
        if not task or (known and family != known.class_prefix):
            yield f"the configuration's architectures, {config.get('architectures')!r:.80}, is no known class"
        elif task != "Model" and not network.has_head:
            yield f"the task head of {family}{task} was not found or is not known"


def unconfirmed(network: Network, layout: Layout, settings: Settings, *, tied: bool) -> Iterator[str]:
    """`Network.unconfirmed`. ``tied`` says whether the configuration ties the output to the embedding."""
    config = network.checkpoint.config
    known, (family, task) = model_type(config), named_class(config)
    if not (known and layout in LAYOUTS and known.layout == network.family):
        yield f"no forward check confirms that the model computes what the layout {network.family} describes"
    elif network.module is not None:
        yield "no forward check confirms that the live module still computes what its configuration says"
    elif task not in (*TASK_HEADS[network.family], "Model", ""):
        yield f"no forward check confirms the task head of {family}{task}"
    elif unread := unread_keys(config, known):
        yield f"no forward check confirms that the configuration's {', '.join(unread)[:200]} can be ignored"
    elif tied and _stores_two_tables(network):
        yield "the configuration ties the output matrix to the embedding, but the two stored tensors differ"
    if guessed := sorted(settings.assumed | settings.overruled):
        values = ", ".join(f"{name} = {settings.used.get(name)}" for name in guessed)
        yield f"no configuration or forward check confirms {values}"


def _stores_two_tables(network: Network) -> bool:
    """Whether the output matrix differs from the embedding. Versions of `transformers` load either one."""
    first, last = network.steps[0], network.steps[-1]
    if not (isinstance(first, Embedding) and isinstance(last, Linear)):
        return False
    table, output = first.weight, last.weight
    return output.tensor != table.tensor and not torch.equal(output.read(), table.read().T)
