"""Each Hugging Face family against a tiny model that `transformers` builds."""

import json
import re

import pytest
import torch
import transformers as hf
from safetensors.torch import load_file, save_file

import empirical
from bounds import InputError
from empirical.audits.network.forward_check import compared, rebuilt_outputs
from empirical.audits.network.measure import measure
from empirical.audits.network.model_class import ModelClass
from empirical.audits.network.steps import alone
from empirical.audits.opening import open_model
from empirical.audits.saved.doubts import UNEXPLAINED
from empirical.audits.saved.families import LAYOUTS
from empirical.inputs.reading import read_inputs
from tests.empirical.audits.hugging_face import DISTILBERT, GPT2, IDS, LLAMA, TEXT, VIT, save, tiny
from tests.empirical.audits.support import check_error, opened, scrambled

LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 16,
}

# Before version 5, transformers' default attention ignores GPT-2's two settings for the scale.
EAGER_GPT2 = GPT2 | {"attn_implementation": "eager"}

MODELS = {
    "gpt2": ("GPT2LMHeadModel", GPT2),
    "gpt2 base": ("GPT2Model", GPT2 | {"activation_function": "relu"}),
    "gpt2 scaled by depth": ("GPT2LMHeadModel", EAGER_GPT2 | {"scale_attn_by_inverse_layer_idx": True}),
    "gpt2 unscaled": (
        "GPT2LMHeadModel",
        EAGER_GPT2 | {"scale_attn_weights": False, "tie_word_embeddings": False},
    ),
    "bert": ("BertForMaskedLM", TEXT),
    "bert base": ("BertModel", TEXT),
    "bert pre-training": ("BertForPreTraining", TEXT),
    "bert untied": ("BertForMaskedLM", TEXT | {"tie_word_embeddings": False}),
    "bert decoder": ("BertLMHeadModel", TEXT | {"is_decoder": True}),
    "bert sentences": ("BertForSequenceClassification", TEXT),
    "bert tokens": ("BertForTokenClassification", TEXT),
    "bert answers": ("BertForQuestionAnswering", TEXT),
    "roberta": ("RobertaForMaskedLM", TEXT),
    "roberta sentences": ("RobertaForSequenceClassification", TEXT),
    "distilbert": ("DistilBertForMaskedLM", DISTILBERT),
    "distilbert sentences": ("DistilBertForSequenceClassification", DISTILBERT),
    "vit": ("ViTForImageClassification", VIT),
    "vit base": ("ViTModel", VIT | {"qkv_bias": False, "image_size": [8, 12]}),
    "llama": ("LlamaForCausalLM", LLAMA),
    "llama tied, with biases": (
        "LlamaForCausalLM",
        LLAMA | {"tie_word_embeddings": True, "attention_bias": True, "mlp_bias": True, "head_dim": 6},
    ),
    "llama 3": ("LlamaModel", LLAMA | {"rope_scaling": LLAMA3, "rope_theta": 100.0, "head_dim": 8}),
    "llama stretched": ("LlamaModel", LLAMA | {"rope_scaling": {"rope_type": "linear", "factor": 3.0}}),
}
FAMILIES = ["gpt2", "bert", "roberta", "distilbert", "vit", "llama"]


def build(name):
    kind, sizes = MODELS[name]
    return tiny(kind, **sizes)


@pytest.mark.parametrize("name", MODELS)
def test_rebuilt_forward_pass_matches_the_live_and_the_saved_model(name, tmp_path):
    real = build(name)
    real.save_pretrained(tmp_path)
    live, saved = opened(real), opened(tmp_path)
    assert live.family == saved.family == name.split()[0]
    assert check_error(live) < 1e-5
    assert check_error(saved) < 1e-4
    assert check_error(saved, live.real) < 1e-5
    for network in live, saved:
        assert network.used | network.unused.keys() == network.checkpoint.tensors.keys()
        assert UNEXPLAINED not in network.unused.values()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("role", "qkvo")
def test_check_fails_when_a_matrix_is_transposed(family, role, tmp_path):
    real = build(family)
    real.save_pretrained(tmp_path)
    name = getattr(opened(tmp_path).attentions[1], role).weight.tensor
    state = load_file(tmp_path / "model.safetensors")
    # The first square block, where the tensor is fused or its keys are grouped.
    side = min(state[name].shape)
    start = side * "qkv".find(role) if family == "gpt2" and role != "o" else 0
    block = state[name][:side, start : start + side]
    block.copy_(block.T.clone())
    (tmp_path / "wrong").mkdir()
    save_file(state, tmp_path / "wrong/model.safetensors")
    (tmp_path / "wrong/config.json").write_text((tmp_path / "config.json").read_text())
    assert check_error(opened(tmp_path / "wrong"), opened(real).real) > 1e-3


def test_check_fails_when_fused_weights_are_split_by_head():
    layout = json.loads(json.dumps(LAYOUTS[0]).replace('"qkv":', '"split": "heads", "qkv":'))
    with pytest.raises(InputError, match="forward check failed"):
        empirical.audit(build("gpt2"), layout=layout)


@pytest.mark.parametrize("family", FAMILIES)
def test_check_fails_with_the_wrong_number_of_heads(family):
    assert check_error(opened(build(family), H=2 if family == "llama" else 4)) > 1e-3


def test_roberta_does_not_count_the_padding_token_as_a_position():
    model = opened(build("roberta"))
    assert compared(model, alone(torch.tensor([0, 5, 1, 1, 7, 2])))[2] < 1e-5


@pytest.mark.parametrize("family", ["bert", "roberta", "gpt2"])
def test_a_bare_state_dict_is_recognised_by_its_names_and_shapes(family):
    real = build(family)
    model = opened(real.state_dict(), H=2)
    assert model.family == family
    assert re.search("confirms .*activation = .*norm_eps = ", model.doubts(checked=False)[-1])


def test_the_same_names_with_other_arithmetic_are_recorded_or_caught():
    gemma = scrambled(hf.GemmaForCausalLM(hf.GemmaConfig(**LLAMA, head_dim=4)))
    assert opened(gemma).family == "traced"
    with pytest.raises(InputError, match="forward check failed"):
        empirical.audit(gemma, layout="llama")


def test_rotary_audit_counts_shared_keys_once_and_says_what_it_estimates():
    ids = torch.randint(13, (6, 12), generator=torch.Generator().manual_seed(0))
    done = empirical.audit(build("llama"), inputs=ids)
    assert any("rotated queries and keys" in note for note in done.notes)
    assert done.heads["closest_to_bound"].between(0.01, 1).all()
    assert list(done.matrices.query("layer == 0")["role"]) == ["q", "k", "v", "o", "gate", "up", "down"]
    assert done.matrices.query("role == 'k'")["out"].eq(8).all()


def test_images_are_sample_inputs_and_bound_the_patches():
    images = torch.rand(3, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    done = empirical.audit(build("vit"), inputs={"pixel_values": images})
    assert done.sample["tokens"] == 15
    assert done.setting["B_x"] == pytest.approx(
        images.unfold(2, 4, 4).unfold(3, 4, 4).square().sum((1, 4, 5)).max() ** 0.5
    )
    with pytest.raises(InputError, match=r"shape \(3, 8, 8\)"):
        empirical.audit(build("vit"), inputs=torch.rand(3, 12, 12))


def test_code_named_by_a_configuration_is_not_imported(tmp_path):
    build("gpt2").save_pretrained(tmp_path)
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((tmp_path / "config.json").read_text())
    config["auto_map"] = {"AutoConfig": "mine.Config", "AutoModel": "mine.Model"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert check_error(opened(tmp_path)) < 1e-4
    assert not (tmp_path / "ran").exists()


ROTARY = {"num_key_value_heads": 1, "head_dim": 4}
WITHOUT_A_LAYOUT = {
    "GPTNeoXForCausalLM": {},
    "GemmaForCausalLM": ROTARY,
    "ElectraForSequenceClassification": {"embedding_size": 4},
    "OPTForCausalLM": {"ffn_dim": 12, "word_embed_proj_dim": 16},
    "PhiForCausalLM": {},
    "Phi3ForCausalLM": {},
    "GPTJForCausalLM": {"rotary_dim": 2},
    "OlmoForCausalLM": {},
    "FalconForCausalLM": {},
    "BloomForCausalLM": {},
    "AlbertForSequenceClassification": {"embedding_size": 4},
    "StableLmForSequenceClassification": {"partial_rotary_factor": 0.5},
}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.verify] * (place > 2))
        for place, name in enumerate(WITHOUT_A_LAYOUT)
    ],
)
def test_a_type_without_a_layout_is_loaded_and_recorded(name, tmp_path):
    options = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1, "hidden_size": 16}
    real = tiny(name, **options | WITHOUT_A_LAYOUT[name], num_attention_heads=2 if "Phi" in name else 4)
    mask = (torch.arange(7) < torch.tensor([[7], [4], [5]])).long()
    inputs = {"input_ids": IDS[:21].view(3, 7) * mask, "attention_mask": mask}
    batch = read_inputs(inputs, real)
    model = open_model(save(real, tmp_path), [batch])
    rebuilt, logits = rebuilt_outputs(model, batch).squeeze(1).float(), real(**inputs).logits.detach()
    kept = mask.bool() if logits.ndim == 3 else slice(None)
    torch.testing.assert_close(rebuilt[kept], logits[kept], atol=1e-4, rtol=1e-4)
    assert (model.doubts(checked=True), model.unused, len(model.attentions)) == ([], {}, 2)


def test_a_loaded_model_must_have_all_its_weights_and_runs_no_code_of_its_own(tmp_path):
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    save(tiny("GemmaModel", **ROTARY).bfloat16(), tmp_path, auto_map={"AutoModel": "mine.Model"})
    model = open_model(tmp_path, N=8)
    assert "code of its own" in model.doubts(checked=True)[0]
    assert model.attentions[0].q.weight.read().dtype == torch.bfloat16
    assert not (tmp_path / "ran").exists()
    state = load_file(tmp_path / "model.safetensors")
    save_file(
        {name: x.clone() for name, x in state.items() if name != "norm.weight"},
        tmp_path / "model.safetensors",
    )
    with pytest.raises(InputError, match=r"no tensor 'norm\.weight'"):
        opened(tmp_path)


def test_a_recording_gives_the_class_that_the_layout_gives():
    for name in "LlamaForCausalLM", "GPT2LMHeadModel":
        real = tiny(name, num_hidden_layers=1) if name.startswith("L") else tiny(name, n_layer=1)
        by_layout = open_model(real)
        real.register_forward_hook(lambda *_: None)
        recorded = open_model(real, N=64)
        assert (by_layout.family != "traced", recorded.family) == (True, "traced")
        first, second = (
            ModelClass(network, measure(network.steps)).architecture(B_x=1).entropy("rank")(eps=0.01).value
            for network in (by_layout, recorded)
        )
        assert first == pytest.approx(second, rel=1e-6)
