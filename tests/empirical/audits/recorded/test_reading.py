"""Users' own modules, read with no layout."""

import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import empirical
from bounds import InputError
from bounds.covering import Chain
from empirical.audits.network import samples
from empirical.audits.network.forward_check import check_forward, rebuilt_outputs
from empirical.audits.network.measure import measure
from empirical.audits.network.model_class import ModelClass
from empirical.audits.opening import open_model
from tests.empirical.audits.recorded import modules
from tests.empirical.audits.recorded.modules import MODULES, D, Rows, built
from tests.empirical.audits.support import scrambled


def traced(module, inputs=None, N=None):
    return open_model(module, [] if inputs is None else samples.read_samples(inputs, module), N=N)


def chain_of(network):
    return Chain(ModelClass(network, measure(network.steps)).architecture(B_x=1).blocks)


def real_outputs(module, inputs):
    """With gradients on, which keeps torch from its fused path."""
    sequence_first = isinstance(module, modules.SequenceFirstLanguageModel)
    output = module.eval()(inputs.T).transpose(0, 1) if sequence_first else module.eval()(inputs)
    output = (
        output["logits"] if isinstance(output, dict) else output[0] if isinstance(output, tuple) else output
    )
    return output.detach().flatten()


@pytest.mark.parametrize("kind", MODULES)
def test_every_tensor_is_read_and_the_steps_compute_what_the_module_does(kind):
    module, inputs = built(kind)
    network = traced(module, inputs)
    assert (network.used, network.unused) == (module.state_dict().keys(), {})
    assert check_forward(network) < 1e-5
    batches = samples.read_samples(inputs, module)
    rebuilt = rebuilt_outputs(network, *batches)
    linked = network.link[0](rebuilt) if network.link else rebuilt
    torch.testing.assert_close(linked.flatten().float(), real_outputs(module, inputs), atol=2e-5, rtol=1e-4)

    radius = network.largest_norm(batches)
    blocks = chain_of(network)
    assert rebuilt.norm(dim=-1).max() <= float(blocks.on(radius=radius).radius)
    assert blocks.width_out == rebuilt.shape[-1]


@pytest.mark.verify
@pytest.mark.parametrize("kind", MODULES)
@pytest.mark.parametrize("with_inputs", [True, False])
def test_whole_audit(kind, with_inputs):
    module, inputs = built(kind)
    radius = {"B_x": 9} if inputs.is_floating_point() else {}
    done = empirical.audit(module, inputs=inputs if with_inputs else None, **radius)
    assert (done.family, done.unused, done.check["error"] < 1e-5) == ("traced", [], True)
    assert done.bounds[0]["status"] == "guarantee"


def test_an_override_raises_the_bound():
    def lipschitz(module):
        return float(chain_of(traced(module, torch.zeros(2, 6, 5))).on(radius=1).lipschitz)

    amplified, plain = built(modules.Overridden)[0], built(modules.Overridden)[0]
    plain.encoder.__class__ = nn.TransformerEncoderLayer
    assert 30 < lipschitz(amplified) / lipschitz(plain) < 50


def test_the_shape_of_the_input_is_found_from_the_weights():
    assert traced(scrambled(Rows())).shape == (6, 5)
    assert traced(scrambled(modules.OwnBlocks())).shape == (20,)


def test_a_trace_covers_the_length_that_is_asked_for_or_says_that_it_does_not():
    module, inputs = built(modules.OwnBlocks)
    assert traced(module, inputs, N=15).doubts(checked=True, N=15) == []
    assert "recorded on 7 tokens" in traced(module, inputs, N=50).doubts(checked=True, N=50)[0]
    with pytest.raises(InputError, match="read with 7 positions"):
        samples.fitted(samples.read_samples(inputs.repeat(1, 2), module), traced(module, inputs))


def test_a_tensor_that_the_output_does_not_need_is_listed():
    module, inputs = built(Rows)
    module.spare = nn.Linear(2, 2, bias=False)
    assert list(traced(module, inputs).unused) == ["spare.weight"]


class With(Rows):
    """Something else in the place of mean pooling."""

    def __init__(self, pool):
        super().__init__()
        self.pool = pool

    def forward(self, x):
        return self.head(self.pool(self, self.encoder(self.embed(x))))


def attend(self, x, keys=None, **options):
    keys = x if keys is None else keys
    return self.encoder.layers[0].self_attn(x, keys, keys, **options)[0][:, 0]


@pytest.mark.parametrize(
    ("pool", "words"),
    [
        (lambda _, x: x.amax(1), r"not known \(amax at test_reading.py:\d+\)"),
        (lambda _, x: functional.elu(x).mean(1), r"\(elu at"),
        (lambda _, x: x.mean(1) + x.mean(2)[:, :1], "pools over an axis other"),
        (lambda _, x: x[:, 0] if x.sum() > 0 else x[:, 1], "branches on them"),
        (lambda _, x: x[:, 0] * (1 + (max(x[0, 0].tolist()) > 99)), r"in Python.*\(tolist at"),
        (lambda _, x: x[:, 0] + 0 * torch.tensor([x.max()]), "in Python"),
        (lambda _, x: x[:, 0] * (1 + len(x[x > 99])), "in Python"),
        (lambda _, x: x[:, 0] * (1 + (x.detach().numpy() > 99).any()), "in Python"),
        (lambda _, x: x[:, [(x.max() > 99).long()]][:, 0], "in Python"),
        (lambda _, x: x.tensor_split((x.max() > 99)[None] + 1, dim=1)[0][:, 0], "in Python"),
        (lambda _, x: x[:, 0] if random.random() > 0.05 else x[:, 1], "Python's or numpy's generator"),
        (lambda _, x: x[:, int(np.random.rand() > 0.99)], "Python's or numpy's generator"),  # noqa: NPY002
        (lambda self, x: x[:, 0] if self.head.bias[0] > 0 else x[:, 1], "'head.bias' into a Python value"),
        (lambda _, x: functional.dropout(x, 0.1)[:, 0], "random in evaluation mode"),
        (lambda _, x: x[:, 0] + 1e-9 * torch.randn(D), "random in evaluation mode"),
        (lambda self, x: x[:, 0] * self.head.bias[0].item(), "'head.bias' into a Python value"),
        (lambda self, x: x[:, self.head.bias.argmax(keepdim=True)][:, 0], "indexes by a stored tensor"),
        (lambda _, x: x[torch.arange(len(x)), x[..., 0].argmax(1)], "an index from its weights"),
        (lambda _, x: functional.linear(x[:, 0], x[0]) @ torch.ones(6, D), "other than as attention"),
        (lambda _, x: x[:, ::2].mean(1), "one run of them"),
        (lambda _, x: x[:, 0].half().float(), "_to_copy"),
        (lambda _, x: (x.softmax(1) * x).sum(1), "softmax"),
        (lambda _, x: (x / x.norm(dim=1, keepdim=True).clamp(min=1))[:, 0], "axis other"),
        (lambda _, x: (x / x.std(-1, keepdim=True))[:, 0], "own mean and spread"),
        (lambda _, x: (x / (x.norm(dim=-1, keepdim=True).flip(1) + 1))[:, 0], "own mean and spread"),
        (lambda _, x: (x * torch.sigmoid(x + 1e-12 * x**5))[:, 0], "not known"),
        (lambda self, x: attend(self, x.transpose(0, 1)).mean(0).expand(len(x), D), "is batch_first right"),
        (lambda self, x: attend(self, x, x.tanh()), "not linear maps of the same tokens"),
        (lambda self, x: attend(self, x, attn_mask=self.positions[0, :, :6]), "adds the stored tensor"),
        (lambda self, x: attend(self, x, key_padding_mask=x[..., 0] > 99), "from its weights"),
    ],
)
def test_what_is_not_known_is_refused_by_name(pool, words):
    with pytest.raises(InputError, match=words):
        traced(With(pool), [torch.zeros(6, 5)])


@pytest.mark.parametrize(
    "pool", [lambda _, x: x.mean(1) + x.mean((0, 1)), lambda _, x: x.flip(0)[:, 0], lambda _, x: x.sum(1)]
)
def test_the_forward_check_catches_what_one_example_cannot_show(pool):
    x = torch.randn(4, 6, 5, generator=torch.Generator().manual_seed(0))
    batches = samples.read_samples(x, nn.Identity()) + samples.read_samples(x[:, :3], nn.Identity())
    with pytest.raises(InputError, match="forward check failed"):
        check_forward(open_model(scrambled(With(pool)), batches), batches)


class AnyLength(modules.Padded):
    """No table of positions, so it takes any length."""

    def __init__(self, pool):
        super().__init__()
        self.pool, self.memory = pool, 0

    def forward(self, ids):
        return self.head(self.pool(self, self.layer(self.words(ids)), ids))


def remembering(self, x, ids):
    pooled, self.memory = x.mean(1) + self.memory, x.mean(1)
    return pooled


@pytest.mark.parametrize("pool", [remembering, lambda _, x, ids: x[:, 0] / x.shape[1]])
def test_a_state_or_arithmetic_on_the_length_fails_with_no_inputs_given(pool):
    with pytest.raises(InputError, match="forward check failed"):
        check_forward(traced(scrambled(AnyLength(pool)), N=12), N=12)


def test_the_last_real_token_is_found_in_shorter_inputs():
    def last(_, x, ids):
        return x[torch.arange(len(x)), (torch.arange(ids.shape[1]) * (ids != 1)).argmax(1)]

    module = scrambled(AnyLength(last))
    batches = samples.read_samples([[4, 5, 6], [4, 5, 6, 1, 1]], module)
    assert check_forward(traced(module, N=12), batches, N=12) < 1e-9


class Masked(Rows):
    """Takes a mask beside its input."""

    def __init__(self, pool):
        super().__init__()
        self.pool = pool

    def forward(self, x, mask):
        return self.head(self.pool(self.encoder(self.embed(x), src_key_padding_mask=mask == 0), mask))


MASK = (torch.arange(6) < torch.tensor([[6], [2], [4]])).long()
VECTORS = torch.randn(3, 6, 5, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    "pool",
    [
        lambda x, mask: (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True),
        lambda x, mask: (mask[..., None].float() * x).sum(1) / (mask[..., None].expand_as(x).sum(1) + 1e-9),
        lambda x, mask: x.masked_fill_(~mask.bool()[..., None], 0).sum(1) / (mask != 0).sum(1)[:, None],
        lambda x, mask: x[torch.arange(len(x)), mask.sum(1) - 1],
    ],
)
def test_a_mask_that_is_passed_in_keeps_its_meaning(pool):
    module = scrambled(Masked(pool)).eval()
    for inputs in (VECTORS, MASK), {"mask": MASK, "x": VECTORS}:
        rebuilt = rebuilt_outputs(traced(module, inputs), *samples.read_samples(inputs, module))
        torch.testing.assert_close(rebuilt[:, 0].float(), module(VECTORS, MASK).detach())


@pytest.mark.parametrize(
    "pool",
    [
        lambda x, mask: (x * mask[..., None]).sum(1) / (mask == 0).sum(1, keepdim=True).clamp(min=1),
        lambda x, mask: (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(max=99),
        lambda x, mask: (x * mask[..., None]).sum(1) / mask[:, 1:].sum(1, keepdim=True),
        lambda x, mask: (x * (2 * mask[..., None] - 1)).sum(1) / (2 * mask - 1).sum(1, keepdim=True),
    ],
)
def test_weights_that_could_add_up_to_more_than_one_are_refused(pool):
    with pytest.raises(InputError, match=r"number of tokens|other than a mask"):
        traced(Masked(pool), (VECTORS, MASK))


def test_an_adapter_on_the_queries_is_multiplied_out():
    module, ids = built(modules.ByHand)
    module.low = scrambled(nn.Sequential(nn.Linear(D, 1), nn.Linear(1, 16)))
    module.q.register_forward_hook(lambda _, given, output: output + 2 * module.low(*given))
    query = traced(module, ids).attentions[0].q.weight.read()
    torch.testing.assert_close(
        query.float(), module.q.weight + 2 * module.low[1].weight @ module.low[0].weight
    )


def test_a_module_that_takes_none_of_the_inputs_says_why():
    with pytest.raises(InputError, match=r"shape \(6, 4\).*cannot be multiplied"):
        traced(Rows(), torch.zeros(2, 6, 4))
