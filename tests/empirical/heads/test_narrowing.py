import copy
import inspect
import pickle

import cloudpickle
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import empirical
from bounds import InputError
from empirical.heads.narrowing import narrowed, projected
from empirical.heads.pod import weighted_pod
from empirical.inputs.models import evaluation_copy
from empirical.inputs.reading import read_inputs
from tests.empirical.heads.models import (
    KEY_GROUPS,
    WIDTH,
    Attention,
    D,
    H,
    T,
    Tagger,
    capped_with_a_sink,
    nano,
    padded,
)


def logit_ranks(layer, x):
    """Read from the module's outputs alone. Each value marks its position, so the outputs are the weights."""
    ranks = []
    for shown in torch.eye(T, dtype=x.dtype):
        marks = shown[None, :, None].expand(len(x), T, H * D)
        if isinstance(layer, Attention):
            hook = layer.qkv.register_forward_hook(
                lambda _, __, out, marks=marks: torch.cat([out[..., : 2 * H * D], marks], -1)
            )
            layer.out = nn.Identity()
            ranks.append(layer(x, torch.zeros(len(x), T, dtype=torch.bool))[0, :, ::D])
            hook.remove()
        else:
            inner = layer.inner
            inner.in_proj_weight.data[2 * WIDTH :] = inner.out_proj.weight.data = torch.eye(WIDTH).double()
            both = x.transpose(0, 1)
            ranks.append(
                inner(both, both, marks.transpose(0, 1), need_weights=layer.need_weights)[0][:, 0, ::D]
            )
    logits = torch.stack(ranks, -1).transpose(0, 1).log()
    return torch.linalg.matrix_rank(logits - logits.mean(-1, keepdim=True), rtol=1e-7).tolist()


@pytest.mark.parametrize("way", [*KEY_GROUPS, True, False])
def test_full_rank_changes_nothing_and_a_narrow_head_has_logits_of_rank_m(way):
    model = Tagger(way, layers=1).double()
    (x, padding), labels = padded(12)
    examples = read_inputs(((x.double(), padding), labels), model)
    pod = weighted_pod(model, examples)
    for whole in (narrowed(model, examples, D), projected(model, pod, [D])):
        assert torch.equal(examples.call(whole), examples.call(model))
    if way is not capped_with_a_sink:  # whose logits are not linear in the product
        for m_h, narrow in ((2, narrowed(model, examples, 2)), (3, projected(model, pod, [3]))):
            assert logit_ranks(evaluation_copy(narrow).layers[0], x[:2].double()) == [m_h] * H
        assert logit_ranks(model.layers[0], x[:2].double()) == [D] * H


def test_a_narrowed_model_trains_as_one_written_narrow():
    def written_narrow(q, k, v, hidden):
        return (q[..., :2] @ k[..., :2].mT / 2**0.5).masked_fill(hidden, -1e9).softmax(-1) @ v

    model, written = Tagger(nano), Tagger(written_narrow)
    examples = read_inputs(padded(8), model)
    before = examples.call(model)
    narrow = narrowed(model, examples, 2)
    checkpoint(narrow, *examples.inputs, use_reentrant=False).square().mean().backward()
    examples.call(written).square().mean().backward()
    for ours, theirs in zip(narrow.parameters(), written.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad)
    assert torch.equal(examples.call(model), before)
    assert narrow.state_dict().keys() == model.state_dict().keys()
    assert list(inspect.signature(narrow.layers[0].forward).parameters) == ["x", "padding"]
    for duplicate in (
        evaluation_copy(narrow),
        copy.deepcopy(narrow),
        cloudpickle.loads(cloudpickle.dumps(narrow)),
    ):
        torch.testing.assert_close(examples.call(duplicate), examples.call(written))
        nn.init.zeros_(duplicate.layers[0].out.weight)
        assert not torch.allclose(examples.call(duplicate), examples.call(narrow))


def test_torchs_fused_encoder_stays_narrow_without_gradients():
    layer = nn.TransformerEncoderLayer(WIDTH, H, 16, dropout=0, batch_first=True)
    model = nn.TransformerEncoder(layer, 2).eval()
    (x, padding), _ = padded(6)
    examples = read_inputs({"src": x, "src_key_padding_mask": padding}, model)
    narrow = narrowed(model, examples, 1)
    with torch.no_grad():
        quick = examples.call(narrow)
    torch.testing.assert_close(quick, examples.call(narrow))
    assert not torch.allclose(quick, examples.call(model), atol=1e-3)


@pytest.mark.parametrize("part", ["keys", "values"])
def test_a_cut_inside_a_module_with_attention_of_its_own_can_be_cut_again(part):
    class Nested(Attention):
        def __init__(self):
            super().__init__(nano)
            self.inner = Attention(nano)

        def forward(self, x, padding):
            return super().forward(x + self.inner(x, padding), padding)

    model = Nested()
    examples = read_inputs(padded(12), model)
    once = projected(model, weighted_pod(model, examples, part=part), [2, 2])
    pod = weighted_pod(once, examples)
    assert [site.products for site in pod.sites] == [2, 4]
    torch.testing.assert_close(examples.call(projected(once, pod, [D, D])), examples.call(once))


def test_a_module_that_changes_its_products_is_stopped():
    model = Tagger(lambda q, k, v, hidden: nano(q @ torch.eye(D) if len(q) > 3 else q, k, v, hidden))
    examples = read_inputs(padded(4), model)
    with pytest.raises(InputError, match="made 3 matrix products, and 2"):
        examples.call(narrowed(model, examples, 2))


def renamed(forward):
    def under_another_name(self, x):
        return forward(self, x)

    return under_another_name


class CountsItsCalls(nn.Module):
    def __init__(self):
        super().__init__()
        self.queries = nn.Linear(4, 4)
        self.register_buffer("calls", torch.zeros(()))

    @renamed
    def forward(self, x):
        self.calls += 1
        return (self.queries(x) @ x.mT).softmax(-1) @ x


def test_a_narrowed_model_with_a_decorated_forward_can_be_pickled():
    model, x = CountsItsCalls(), torch.randn(8, 5, 4)
    narrow = narrowed(model, read_inputs(x, model), 1)
    assert torch.equal(pickle.loads(pickle.dumps(narrow))(x), narrow(x))


def test_finding_the_heads_leaves_no_state_in_a_narrowed_or_loaded_model(tmp_path):
    model, x = CountsItsCalls(), torch.randn(40, 5, 4)
    ranks = empirical.head_ranks(model, x, regression=True, progress=False)
    assert ranks.load(ranks.save(tmp_path / "cut", 2), model, x).calls == 0
    assert narrowed(model, read_inputs(x, model), 2).calls == 0


def test_stored_runs_are_reused_only_for_the_same_cut(tmp_path):
    model, x = nn.TransformerEncoderLayer(8, 2, 8, dropout=0, batch_first=True), torch.randn(200, 4, 8)
    ranks = empirical.head_ranks(model, x, regression=True, progress=False)

    def error_of(cut):
        options = {"seeds": 1, "guarantees": [], "twins": False, "jobs": 1, "progress": False}
        curve = empirical.learning_curve(
            lambda: copy.deepcopy(cut),
            (x, model(x).detach()),
            n=[8],
            train=lambda model, inputs, targets: (inputs, targets),
            out=tmp_path,
            **options,
        )
        return curve.table["test_error"].item()

    assert error_of(ranks.cut(1)) > error_of(ranks.cut(3)) == error_of(ranks.cut(3))
    assert len(empirical.load(tmp_path, everything=True)) == 2
