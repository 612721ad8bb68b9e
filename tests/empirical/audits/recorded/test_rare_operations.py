"""An operation that acts only on inputs which the audit never sees must still cost the guarantee."""

import random

import pytest
import torch
from torch import nn

from bounds import InputError
from empirical.audits.network import samples
from empirical.audits.network.forward_check import check_forward
from empirical.audits.network.steps import run
from empirical.audits.opening import open_model
from tests.empirical.audits.hugging_face import IDS, tiny
from tests.empirical.audits.recorded import modules
from tests.empirical.audits.support import encoder, nano


def huge(x):
    return x.abs() > 1e6


def through_a_view(x, ids):
    x.transpose(0, -1)[0].clamp_(max=1e6)


def by_assignment(x, ids):
    x[huge(x)] = 0


def by_a_branch(x, ids):
    if (ids == -1).any():
        x.mul_(2)


def behind_numpy(x, ids):
    values = x.detach().numpy()
    values[values > 1e6] = 0


RARE = [
    lambda x, ids: x.masked_fill_((ids == -1).any(), 0),
    lambda x, ids: x.mul_(1 + 9 * (ids == -1).any()),
    lambda x, ids: x.data.add_((ids == -1).sum()),
    lambda x, ids: torch.where(huge(x), -x, x),
    lambda x, ids: x.clamp(-1e6, 1e6),
    lambda x, ids: torch.nan_to_num(x),
    lambda x, ids: x + huge(x),
    lambda x, ids: x / (1 + huge(x)),
    *(through_a_view, by_assignment, by_a_branch, behind_numpy),
]
MODELS = {
    **{
        kind.__name__: lambda kind=kind: modules.built(kind)
        for kind in (modules.ByHand, modules.Patches, modules.Padded)
    },
    "nanoGPT": lambda: (nano(n_layer=1), IDS[None, :9]),
    "torch's encoder": lambda: (encoder(layers=1, batch_first=True), torch.ones(2, 5, 8)),
    "GPT-2": lambda: (tiny("GPT2LMHeadModel", n_layer=1), IDS[None, :9]),
    "Gemma": lambda: (tiny("GemmaForCausalLM", num_hidden_layers=1, head_dim=4), IDS[None, :9]),
}


def is_guaranteed(module, inputs):
    batches = samples.read_samples(inputs, module)
    try:
        model = open_model(module, batches)
        check_forward(model, batches)
    except InputError:
        return False
    return not model.doubts(checked=True)


def points(module, inputs):
    """The names of the innermost submodules that run. GPT-2's positions do not depend on the input."""
    found = []
    leaves = [(name, part) for name, part in module.named_modules() if not list(part.children())]
    hooks = [
        part.register_forward_hook(
            lambda _, __, x, name=name: found.append(name) if torch.is_tensor(x) else None
        )
        for name, part in leaves
    ]
    module(inputs)
    for hook in hooks:
        hook.remove()
    return [name for name in dict.fromkeys(found) if not name.endswith("wpe")]


def inserted(module, name, operation):
    seen = []
    module.register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    module.get_submodule(name).register_forward_hook(lambda _, __, x: operation(x, seen[-1]))
    return module


@pytest.mark.parametrize("each", [1, pytest.param(len(RARE), marks=pytest.mark.verify)])
@pytest.mark.parametrize("model", MODELS)
def test_a_rare_operation_at_any_point_gets_no_guarantee(model, each):
    module, inputs = MODELS[model]()
    draw, names = random.Random(0), points(module.eval(), inputs)
    assert is_guaranteed(module, inputs)
    assert len(names) >= 5
    for name in names:
        for operation in draw.sample(RARE, each):
            changed = inserted(MODELS[model]()[0], name, operation)
            assert not is_guaranteed(changed, inputs), (name, RARE.index(operation))


def test_an_unusual_layer_in_a_librarys_model_is_seen():
    module = tiny("GPT2Model")
    module.drop = nn.Hardtanh(-1e6, 1e6)
    with pytest.raises(InputError, match="hardtanh"):
        open_model(module, N=8)


def test_a_rare_operation_that_is_known_is_charged_for():
    module, inputs = modules.built(modules.Rows)
    module.embed.register_forward_hook(lambda _, __, x: x + 50 * (x - 1e6).relu())
    steps = open_model(module, samples.read_samples(inputs, module)).steps
    (rebuilt,) = run(steps, [1e8 * inputs[0].double()])
    torch.testing.assert_close(rebuilt, module.double().eval()(1e8 * inputs[:1].double()).detach())
