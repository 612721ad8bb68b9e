"""Torch's encoder, nanoGPT, this package's own models, and layouts that users write."""

import copy
import json

import pytest
import torch
from torch import nn
from torch.nn import functional

import empirical
from bounds import InputError
from empirical.audits.saved.doubts import UNEXPLAINED
from empirical.audits.saved.families import LAYOUTS
from empirical.audits.saved.layout import chosen_layouts
from empirical.experiments.pod.model import PodStack
from empirical.experiments.retrieval.attention_models import PaperTransformer, TheoryTransformer
from empirical.experiments.risk.model import ConstrainedTransformer
from empirical.experiments.risk.transformer_class import TransformerClass
from tests.empirical.audits.support import check_error, encoder, nano, opened, scrambled


def generators(count):
    return [torch.Generator().manual_seed(seed) for seed in range(count)]


MODELS = {
    "post-norm": lambda: encoder(),
    "pre-norm": lambda: encoder(norm_first=True, final_norm=True, batch_first=True, activation="gelu"),
    "no biases": lambda: encoder(bias=False, activation=nn.SiLU(), layer_norm_eps=0.1),
    "bfloat16": lambda: encoder(activation=nn.GELU("tanh")).bfloat16(),
    "nanogpt": nano,
    "nanogpt without biases": lambda: nano(bias=False),
    "data parallel": lambda: nn.DataParallel(nano()),
    "one-layer class": lambda: ConstrainedTransformer(TransformerClass(), *generators(1)),
    "deep class": lambda: ConstrainedTransformer(
        TransformerClass(H=3, L=2, B_C=1, project=True, clip=0.01), *generators(1)
    ),
    "theory's": lambda: scrambled(TheoryTransformer(generators(1), token_size=5, H=2, width=6)),
    "paper's": lambda: scrambled(PaperTransformer(generators(1), token_size=5, H=2, width=6)),
}


@pytest.mark.parametrize("name", MODELS)
def test_rebuilt_forward_pass_matches_and_uses_every_weight(name):
    real = MODELS[name]()
    model = opened(real)
    assert check_error(model) < 1e-9
    assert not model.unused
    read = sum(model.checkpoint.read(tensor).numel() for tensor in model.used)
    assert read == sum(tensor.numel() for tensor in real.state_dict().values())


@pytest.mark.parametrize("name", [name for name in MODELS if name != "deep class"])
def test_check_fails_when_a_matrix_is_transposed(name):
    real, wrong = MODELS[name](), MODELS[name]()
    names = ("out_proj.weight", "attn.c_proj.weight", "Q.0", "attention", "query")
    matrix = next(weight for key, weight in wrong.named_parameters() if key.endswith(names))
    matrix.data = matrix.data.mT.contiguous()
    assert check_error(opened(wrong), opened(real).real) > 1e-3


@pytest.mark.parametrize("name", ["nanogpt", "torch-post-norm"])
def test_check_fails_when_fused_weights_are_split_by_head(name):
    (layout,) = chosen_layouts(name)
    layout = json.loads(json.dumps(layout).replace('"qkv":', '"split": "heads", "qkv":'))
    assert check_error(opened(nano() if name == "nanogpt" else encoder(), layout)) > 1e-3


def test_an_encoders_state_dict_does_not_show_where_it_normalises():
    real = encoder(norm_first=True)
    with pytest.raises(InputError, match="torch-pre-norm and torch-post-norm equally"):
        opened(real.state_dict(), H=2)
    assert check_error(opened(real.state_dict(), "torch-pre-norm", H=2), opened(real).real) < 1e-9
    assert check_error(opened(real.state_dict(), "torch-post-norm", H=2), opened(real).real) > 1e-3


def test_an_encoder_inside_a_larger_model_is_checked_alone_and_the_rest_is_listed():
    model = opened(nn.ModuleDict({"embed": nn.Embedding(5, 8), "body": encoder()}), causal=True)
    assert check_error(model) < 1e-9
    assert model.unused == {"embed.weight": UNEXPLAINED}


@pytest.mark.parametrize("kind", [TheoryTransformer, PaperTransformer])
def test_one_member_of_a_stack_is_chosen(kind):
    stack = scrambled(kind(generators(3), token_size=5, H=2, width=6))
    with pytest.raises(InputError, match="member=0 to 2"):
        opened(stack)
    assert check_error(opened(stack, member=2)) < 1e-9
    assert check_error(opened(stack, member=2), opened(stack, member=1).real) > 1e-3


def test_a_member_of_the_pod_stack_is_rebuilt_with_its_own_head_dimension():
    stack = scrambled(PodStack(generators(3), m_h=[2, 2, 5], m_FF=8), spread=0.2)
    for member, m_h in (1, 2), (2, 5):
        model = opened(stack, member=member)
        assert model.attentions[0].q.weight.shape[0] == m_h
        assert check_error(model) < 1e-9
        assert check_error(model, opened(stack, member=0).real) > 1e-3
    assert empirical.audit(stack, member=2, B_x=2).heads["Q_rank"].item() == 5


class Parallel(nn.Module):
    """No built-in family: q, k and v are fused head by head, and the MLP stands beside attention."""

    def __init__(self):
        super().__init__()
        parts = {
            "norm": nn.RMSNorm(8, 1e-3),
            "qkv": nn.Linear(8, 24),
            "out": nn.Linear(8, 8),
            "mlp": nn.Linear(8, 8),
        }
        self.blocks = nn.ModuleList(copy.deepcopy(nn.ModuleDict(parts)) for _ in range(2))

    def forward(self, x):
        for block in self.blocks:
            normed = block.norm(x)
            q, k, v = block.qkv(normed).unflatten(2, (2, 12)).transpose(1, 2).chunk(3, dim=3)
            mixed = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
            x = x + block.out(mixed) + block.mlp(normed).tanh()
        return x


ATTENTION = {"step": "attention", "qkv": "qkv", "split": "heads", "o": "out"}
BESIDE = {
    "step": "sum",
    "branches": [[ATTENTION], [{"step": "linear", "tensor": "mlp"}, {"step": "activation", "name": "tanh"}]],
}
PARALLEL = {
    "layer_name": "blocks.{layer}",
    "layer": [{"step": "residual", "steps": [{"step": "rms_norm", "tensor": "norm"}, BESIDE]}],
}


def test_a_users_layout_as_a_dict_or_a_file(tmp_path):
    (tmp_path / "mine.json").write_text(json.dumps(PARALLEL))
    for layout in PARALLEL, str(tmp_path / "mine.json"):
        assert check_error(opened(scrambled(Parallel()), layout, H=2)) < 1e-9


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout["name"])
def test_built_in_layouts_follow_the_format_for_users(layout):
    assert chosen_layouts(json.loads(json.dumps(layout))) == [layout]


def nested(depth):
    return [{"step": "residual", "steps": nested(depth - 1)}] if depth else []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"layers": []}, "did you mean 'layer'"),
        ({"layer_name": "blocks"}, "{layer} once"),
        ({"layer": [{"step": "atention"}]}, "did you mean 'attention'"),
        ({"layer": [{"step": "linear"}]}, "lacks the field 'tensor'"),
        (
            {"layer": [{"step": "linear", "tensor": 3}]},
            r"layout.layer\[0\].tensor should be a valid string, not 3",
        ),
        ({"layer": [{"step": "linear", "tensor": "mlp"}]}, "no attention step"),
        ({"layer": ["attention"]}, "must be a table"),
        ({"layer": [ATTENTION | {"split": "rows"}]}, "'blocks' or 'heads', not 'rows'"),
        ({"layer": [ATTENTION | {"q": "qkv"}]}, "either qkv"),
        ({"layer": [ATTENTION, {"step": "embedding", "tokens": "mlp"}]}, "first step"),
        ({"layer": [{"step": "linear", "tensor": "qkv"}, ATTENTION]}, "gets width 24"),
        ({"layer": [{"step": "attention", "q": "qkv", "rotary": True}]}, "needs k and v"),
        ({"layer": [{"step": "build"}]}, "unknown step 'build'"),
        ({"layer": [{"step": "sum", "branches": [[ATTENTION]]}]}, "at least 2 items, not"),
        ({"outputs": [[{"step": "pool", "at": "middle"}]]}, r"layout.outputs\[0\]\[0\].at should be 'first'"),
        ({"layer": nested(9)}, "deeper than the limit"),
        ({"layer": [ATTENTION] * 1000}, "more than the limit"),
        ({"settings": {"heads": 2}}, "unknown setting 'heads'"),
    ],
)
def test_a_bad_layout_is_refused_by_name(change, words):
    with pytest.raises(InputError, match=words):
        opened(Parallel(), PARALLEL | change, H=2)
