"""Users' own modules, read with no layout."""

import pytest
import torch
from torch import nn
from torch.nn import functional

import empirical
from bounds import InputError
from bounds.covering import Chain
from empirical.audits.network import samples
from empirical.audits.network.blocks import Blocks
from empirical.audits.network.changes import Changes
from empirical.audits.network.doubts import doubts
from empirical.audits.network.forward_check import check_forward
from empirical.audits.network.measure import measure
from empirical.audits.network.opening import open_model
from empirical.audits.network.steps import run
from tests.empirical.audits.recorded import modules
from tests.empirical.audits.recorded.modules import MODULES, D, Rows, built
from tests.empirical.audits.support import scrambled


def traced(module, inputs=None, N=None):
    return open_model(module, None, {}, None, inputs, N)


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
    model = traced(module, inputs)
    network = model.network
    assert (network.used, network.unused) == (module.state_dict().keys(), {})
    assert check_forward(model) < 1e-5
    rebuilt = torch.stack(run(network.steps, samples.as_sequences(inputs, network)))
    linked = network.link(rebuilt) if network.link else rebuilt
    torch.testing.assert_close(linked.flatten().float(), real_outputs(module, inputs), atol=2e-5, rtol=1e-4)

    radius = samples.largest_norm(list(inputs.double()), network) if inputs.is_floating_point() else 1
    blocks = Chain(Blocks(measure(network.steps), Changes()).of(network.steps))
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
        steps = traced(module, torch.zeros(2, 6, 5)).network.steps
        return float(Chain(Blocks(measure(steps), Changes()).of(steps)).on(radius=1).lipschitz)

    amplified, plain = built(modules.Overridden)[0], built(modules.Overridden)[0]
    plain.encoder.__class__ = nn.TransformerEncoderLayer
    assert 30 < lipschitz(amplified) / lipschitz(plain) < 50


def test_the_shape_of_the_input_is_found_from_the_weights():
    assert traced(scrambled(Rows())).network.traced_shape == (6, 5)
    assert traced(scrambled(modules.OwnBlocks())).network.traced_shape == (20,)


def test_a_trace_covers_the_length_that_is_asked_for_or_says_that_it_does_not():
    module, inputs = built(modules.OwnBlocks)
    assert doubts(traced(module, inputs, N=15), checked=True, N=15) == []
    assert "traced on 7 tokens" in doubts(traced(module, inputs, N=50), checked=True, N=50)[0]
    with pytest.raises(InputError, match=r"traced on examples of shape \(7,\)"):
        samples.as_sequences(inputs.repeat(1, 2), traced(module, inputs).network)


def test_a_tensor_that_the_output_does_not_need_is_listed():
    module, inputs = built(Rows)
    module.spare = nn.Linear(2, 2, bias=False)
    assert list(traced(module, inputs).network.unused) == ["spare.weight"]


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
        (lambda _, x: x.amax(1), r"not known \(amax\).*layout="),
        (lambda _, x: functional.elu(x).mean(1), r"\(elu\)"),
        (lambda _, x: x.mean(1) + x.mean((0, 1)), "averages over an axis other"),
        (lambda _, x: x.flip(0)[:, 0], "another order"),
        (lambda _, x: x[:, 0] + x.flip(0)[:, 0], "do not line up"),
        (lambda _, x: x[:, 0] if x.sum() > 0 else x[:, 1], "reads its input's values in Python"),
        (lambda _, x: functional.dropout(x, 0.1)[:, 0], "random in evaluation mode"),
        (lambda _, x: x[:, 0] + 1e-9 * torch.randn(D), "random in evaluation mode"),
        (lambda _, x: x[:, 0] + torch.randn_like(x[:, 0]), "random in evaluation mode"),
        (lambda self, x: x[:, 0] * self.head.bias[0].item(), "'head.bias' into a Python value"),
        (lambda self, x: x[:, self.head.bias.argmax()], "indexes by a stored tensor"),
        (lambda _, x: functional.linear(x[:, 0], x[0]) @ torch.ones(6, D), "weight from its input"),
        (lambda _, x: x[:, ::2].mean(1), "one run of them"),
        (lambda _, x: x[:, 0].half().float(), "rounds"),
        (lambda _, x: (x.softmax(1) * x).sum(1), "softmax"),
        (lambda self, x: attend(self, x.transpose(0, 1)).mean(0).expand(len(x), D), "is batch_first right"),
        (lambda self, x: attend(self, x, 2 * x), "from different tokens"),
        (lambda self, x: attend(self, x, attn_mask=torch.eye(6)), "mask other than the causal"),
    ],
)
def test_what_is_not_known_is_refused_by_name(pool, words):
    with pytest.raises(InputError, match=words):
        traced(With(pool), torch.zeros(2, 6, 5))


def doubled_in_place(_, x):
    x[:, 0].mul_(2)
    return x.mean(1)


def scaled_behind_the_trace(self, x):
    return x[:, 0] * float(next(self.parameters()).sum())


@pytest.mark.parametrize("pool", [doubled_in_place, scaled_behind_the_trace, lambda _, x: x.sum(1)])
def test_the_forward_check_catches_what_one_trace_cannot_show(pool):
    with pytest.raises(InputError, match=r"forward check failed|in place"):
        empirical.audit(scrambled(With(pool)), inputs=[torch.ones(6, 5), torch.ones(3, 5)])


def test_a_module_that_takes_none_of_the_inputs_says_why():
    with pytest.raises(InputError, match=r"shape \(6, 4\).*cannot be multiplied"):
        traced(Rows(), torch.zeros(2, 6, 4))
