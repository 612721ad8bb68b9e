"""PEFT models and adapter folders, against what `peft` itself computes."""

import copy
import json
from unittest import mock

import peft
import pytest
import torch
import transformers as hf
from safetensors.torch import load_file, save_file

import empirical
from bounds import InputError
from empirical.audits.network.changes import changes
from empirical.audits.network.forward_check import check_forward
from empirical.audits.network.steps import walk, weights_of
from empirical.audits.opening import open_model
from empirical.inputs.models import unfused_attention
from tests.empirical.audits.hugging_face import IDS, assert_same_output, save, tiny
from tests.empirical.audits.recorded.modules import Rows, built
from tests.empirical.audits.support import opened

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def changed_ranks(network, start):
    """The limit on the rank of each stored matrix's change, or None for a new matrix."""
    found, weights = changes(network, start), (w for step in walk(network.steps) for w in weights_of(step))
    return {w: found[w].rank_limit if w in found else None for w in weights if len(w.shape) == 2}


def adapted(base, config):
    """With every trainable weight moved, as by training."""
    model, generator = peft.get_peft_model(base, config), torch.Generator().manual_seed(1)
    for weights in model.parameters():
        if weights.requires_grad:
            weights.data += 0.2 * torch.randn(weights.shape, generator=generator)
    return model.eval()


CASES = {
    "llama": (
        "LlamaForCausalLM",
        "LlamaForCausalLM",
        {"target_modules": "all-linear", "task_type": "CAUSAL_LM"},
    ),
    "gpt2": ("GPT2LMHeadModel", "GPT2LMHeadModel", {"target_modules": ["c_attn", "c_proj"], "bias": "all"}),
    "embedding": (
        "Qwen2ForCausalLM",
        "Qwen2ForCausalLM",
        {"target_modules": ["embed_tokens"], "use_rslora": True},
    ),
    "positions": ("GPT2LMHeadModel", "GPT2LMHeadModel", {"target_modules": ["wpe"]}),
    "new head": ("RobertaForMaskedLM", "RobertaForSequenceClassification", {"task_type": "SEQ_CLS"}),
    "pooler": ("BertForPreTraining", "BertForSequenceClassification", {"task_type": "SEQ_CLS"}),
}


@pytest.mark.parametrize(
    "case",
    [pytest.param(case, marks=[pytest.mark.verify] * (CASES[case][0][:4] != "GPT2")) for case in CASES],
)
def test_lora_is_merged_as_peft_applies_it(case, tmp_path):
    pretrained, task, options = CASES[case]
    base = save(tiny(pretrained), tmp_path / "base")
    loaded = getattr(hf, task).from_pretrained(base, num_labels=3)
    real = adapted(loaded, peft.LoraConfig(r=2, lora_alpha=3, **options))
    real.save_pretrained(tmp_path / "adapter")
    for model in opened(real), opened(tmp_path / "adapter"):
        assert_same_output(model, real(IDS[None]).logits)
        assert check_forward(model) < 1e-4
        assert model.doubts(checked=model.module is not None) == []
        ranks = changed_ranks(model, opened(base))
        assert {rank for weight, rank in ranks.items() if weight.role != "output"} - {None} == {0, 2}


def test_an_adapter_beside_the_base_weights_is_applied(tmp_path):
    base = tiny("LlamaForCausalLM")
    save(base, tmp_path)
    before = base(IDS[None]).logits
    real = adapted(base, peft.LoraConfig(r=2))
    real.save_pretrained(tmp_path)
    assert_same_output(opened(tmp_path), real(IDS[None]).logits)
    assert_same_output(opened(tmp_path / "model.safetensors"), before)


@pytest.mark.verify
@pytest.mark.parametrize("family", ["Bert", "Llama"])
def test_a_classifier_with_lora_is_charged_for_the_change_alone(family, tmp_path):
    base = save(tiny(f"{family}Model", pad_token_id=0), tmp_path / "base")
    loaded = getattr(hf, f"{family}ForSequenceClassification").from_pretrained(base)
    real = adapted(loaded, peft.LoraConfig(r=1, task_type="SEQ_CLS"))
    real.save_pretrained(tmp_path / "adapter")
    mask = torch.arange(9) < torch.tensor([9, 4, 6, 2, 9])[:, None]
    inputs = {"input_ids": IDS[:45].view(5, 9) * mask, "attention_mask": mask.long()}
    labels = real(**inputs).logits.argmax(1) ^ (torch.arange(5) == 1)
    whole, change = (
        empirical.audit(tmp_path / "adapter", data=(inputs, labels), start=start) for start in (None, base)
    )
    assert change.bounds[0]["value"] < whole.bounds[0]["value"] / 2
    assert (change.bounds[-1]["training_error"], change.bounds[-1]["status"]) == (0.2, "guarantee")


@pytest.mark.parametrize(
    "config",
    [
        peft.LoraConfig(r=2, use_dora=True),
        peft.LoraConfig(r=2, trainable_token_indices=[2, 5, 7]),
        pytest.param(peft.IA3Config(), marks=pytest.mark.verify),
        pytest.param(peft.LoraConfig(r=2, alpha_pattern={"q_proj": 64}), marks=pytest.mark.verify),
    ],
)
@pytest.mark.parametrize("tied", [False, True])
def test_other_adapters_are_read_live_and_from_files(config, tied, tmp_path):
    base = save(tiny("LlamaForCausalLM", tie_word_embeddings=tied), tmp_path / "base")
    real = adapted(hf.LlamaForCausalLM.from_pretrained(base), copy.deepcopy(config))
    real.save_pretrained(tmp_path / "adapter")
    for model in opened(real), opened(tmp_path / "adapter"):
        assert_same_output(model, real(IDS[None]).logits)
        assert (check_forward(model) < 1e-4, model.doubts(checked=True)) == (True, [])


def test_biases_on_a_base_that_names_its_norms_gamma_and_beta(tmp_path):
    file = save(tiny("BertForPreTraining"), tmp_path / "base") / "model.safetensors"
    renamed = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor.clone()
        for name, tensor in load_file(file).items()
    }
    save_file(renamed, file, {"format": "pt"})
    base = hf.BertForSequenceClassification.from_pretrained(file.parent)
    real = adapted(base, peft.LoraConfig(r=2, task_type="SEQ_CLS", bias="all"))
    real.save_pretrained(tmp_path / "adapter")
    assert_same_output(opened(tmp_path / "adapter"), real(IDS[None]).logits)


def test_a_disabled_or_merged_adapter_is_read_as_it_acts():
    real = adapted(tiny("LlamaForCausalLM"), peft.LoraConfig(r=2))
    with real.disable_adapter():
        assert_same_output(opened(real), real(IDS[None]).logits)
    real.merge_adapter()
    assert_same_output(opened(real), real(IDS[None]).logits)


def test_prompt_tuning_is_refused():
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    with pytest.raises(InputError, match="prompt and prefix tuning"):
        opened(adapted(tiny("LlamaForCausalLM"), config))


@pytest.mark.parametrize("targets", [["linear1", "head"], ["self_attn"]])
def test_lora_on_a_users_own_module(targets):
    start, x = built(Rows)
    real = adapted(copy.deepcopy(start), peft.LoraConfig(r=2, target_modules=targets))
    model = opened(real)
    with unfused_attention():
        assert_same_output(model, real(x)[0], x[0].double())
    assert not model.unused
    charged = {weight.role for weight, rank in changed_ranks(model, opened(start)).items() if rank != 0}
    assert charged == set("qkvo") or (len(charged) == 4 and all("lora_" in role for role in charged))


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        ({"base_model_name_or_path": "./gone"}, "base model of the adapter"),
        ({"base_model_name_or_path": None}, "no base_model_name_or_path"),
        ({"lora_alpha": "8"}, "cannot load"),
        ({"target_modules": ["k_proj", "q_proj"]}, "missing adapter keys"),
        ({"megatron_config": {"a": 1}}, "never run"),
    ],
)
def test_an_adapter_that_cannot_be_read_is_refused_by_name(changed, words, tmp_path):
    base = hf.LlamaForCausalLM.from_pretrained(save(tiny("LlamaForCausalLM"), tmp_path / "base"))
    adapted(base, peft.LoraConfig(r=2)).save_pretrained(tmp_path)
    path = tmp_path / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changed))
    with pytest.raises(InputError, match=words):
        opened(tmp_path)


def test_lora_on_a_type_without_a_layout(tmp_path):
    base = save(tiny("GPTNeoXForCausalLM", num_hidden_layers=1, num_attention_heads=2), tmp_path / "base")
    config = peft.LoraConfig(r=2, task_type="CAUSAL_LM", target_modules=["dense"])
    real = adapted(hf.GPTNeoXForCausalLM.from_pretrained(base), config)
    real.save_pretrained(tmp_path / "adapter")
    model, start = (open_model(folder, N=len(IDS)) for folder in (tmp_path / "adapter", base))
    assert_same_output(model, real(IDS[None]).logits)
    assert [weight.role for weight, rank in changed_ranks(model, start).items() if rank] == ["o"]


def test_an_adapted_attention_is_merged_into_one_copy_of_the_model():
    real = adapted(built(Rows)[0], peft.LoraConfig(r=2, target_modules=["self_attn"]))
    merge = peft.LoraModel.merge_and_unload
    with mock.patch.object(peft.LoraModel, "merge_and_unload", autospec=True, side_effect=merge) as merges:
        opened(real)
    assert merges.call_count == 1
