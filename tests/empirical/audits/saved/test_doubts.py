"""When an audit may say "guarantee", and that the forward check passes correct models."""

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

import bounds
import empirical
from bounds import InputError
from empirical.audits.network.forward_check import check_forward
from tests.empirical.audits.hugging_face import IDS, WINDOW, assert_same_output, save, tiny
from tests.empirical.audits.recorded.modules import AmplifiedLayer
from tests.empirical.audits.support import NanoGPT, encoder, opened, scrambled


@pytest.mark.parametrize(
    ("changed", "settings", "words"),
    [
        ({"embedding_multiplier": 12.0}, {}, "embedding_multiplier can be ignored"),
        ({"architectures": ["MyLlamaForCausalLM"]}, {}, "is no known class"),
        ({"architectures": None}, {}, "is no known class"),
        ({"architectures": ["LlamaForRanking"]}, {}, "task head of LlamaForRanking"),
        ({"auto_map": {"AutoModel": "mine.Model"}}, {}, "code of its own"),
        ({"tie_word_embeddings": True}, {}, "two stored tensors differ"),
        ({"rms_norm_eps": None}, {}, "norm_eps = 1e-06"),
        ({}, {"activation": "relu"}, "activation = relu"),
    ],
)
def test_what_was_not_read_is_a_doubt(changed, settings, words, tmp_path):
    model = opened(save(tiny("LlamaForCausalLM"), tmp_path, **changed), **settings)
    assert words in " ".join(model.doubts(checked=False))


def test_a_borrowed_layout_gives_indications_and_so_does_a_bound_built_from_it(tmp_path):
    done = empirical.audit(
        save(tiny("GemmaModel", head_dim=4, num_hidden_layers=1), tmp_path), layout="llama"
    )
    assert {row["status"] for row in done.bounds} == {"indication"}
    own = bounds.margin_bound(done.architecture.entropy("rank"), margin=1, margin_error=0, delta=0.05)
    assert own(n=1e9).indication
    assert "layout llama" in own.indication
    with pytest.raises(InputError, match="forward check failed"):
        empirical.audit(tmp_path, layout="llama", check=True)


def test_pruned_heads_keep_their_dimension(tmp_path):
    whole = tiny("BertModel")
    file = save(whole, tmp_path, pruned_heads={"1": [0]}) / "model.safetensors"
    with pytest.raises(InputError, match="pruned_heads"):
        opened(tmp_path)
    state = {name: tensor.clone() for name, tensor in load_file(file).items()}
    for name, tensor in state.items():
        if name.startswith("encoder.layer.1.attention.self"):
            state[name] = tensor[4:]
        elif name == "encoder.layer.1.attention.output.dense.weight":
            state[name] = tensor[:, 4:].contiguous()
    save_file(state, file)
    whole.encoder.layer[1].attention.output.dense.weight.data[:, :4] = 0
    network = opened(tmp_path)
    assert [attention.H for attention in network.attentions] == [2, 1]
    assert_same_output(network, whole(IDS[None]).last_hidden_state)


def test_the_check_looks_past_a_window():
    real = tiny("MistralModel")
    with pytest.raises(InputError, match="forward check failed"):
        check_forward(opened(real, sliding_window=WINDOW + 1))


class Drifting(NanoGPT):
    def forward(self, ids):
        return (2 if ids.shape[1] == 18 else 1) * super().forward(ids)[0]


@pytest.mark.parametrize("options", [{"N": 18}, {"inputs": IDS[None, :18]}])
def test_the_check_runs_at_the_length_of_N_and_of_the_inputs(options):
    with pytest.raises(InputError, match="on 18 tokens"):
        empirical.audit(scrambled(Drifting()), layout="nanogpt", **options)


def test_the_check_sees_an_override_that_the_fused_path_skips():
    real = nn.TransformerEncoder(AmplifiedLayer(8, 2, 12, batch_first=True), 1)
    with pytest.raises(InputError, match="forward check failed"):
        empirical.audit(real, B_x=4)
    assert opened(real).doubts(checked=False)


def test_a_live_module_may_have_left_its_configuration_behind():
    real = tiny("GPT2Model")
    real.h[0].ln_1.eps = 1.0
    assert "live module" in opened(real).doubts(checked=False)[0]
    with pytest.raises(InputError, match="forward check failed"):
        check_forward(opened(real))


def test_a_part_of_a_module_is_no_guarantee_for_the_whole():
    model = opened(nn.ModuleDict({"body": encoder()}))
    assert model.doubts(checked=True) == [
        "only the submodule 'body' was read, and not what the model does around it"
    ]


@pytest.mark.parametrize("precision", [torch.float16, torch.bfloat16])
def test_a_llama_in_half_precision_passes(precision):
    assert check_forward(opened(tiny("LlamaForCausalLM", head_dim=8).to(precision))) < 1e-5


def test_float32_weights_whose_configuration_says_bfloat16_pass(tmp_path):
    save(tiny("LlamaForCausalLM"), tmp_path, dtype="bfloat16", torch_dtype="bfloat16")
    assert check_forward(opened(tmp_path)) < 1e-4


@pytest.mark.parametrize("transposes", [True, False])
@pytest.mark.parametrize("layout", [None, "torch-post-norm"])
def test_sequence_first_layers_in_a_users_module_pass(transposes, layout):
    class Mine(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = encoder().layers

        def forward(self, x):
            x = x.transpose(0, 1) if transposes else x
            x = self.layers[1](self.layers[0](x))
            return x.transpose(0, 1) if transposes else x

    assert check_forward(opened(Mine(), layout)) < 1e-6
