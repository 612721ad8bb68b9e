"""Hugging Face's own classes, tiny and with random weights."""

import json
import shutil

import peft
import pytest
import torch
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers

import empirical
from empirical.cli import main
from empirical.training.texts import ALPHABET, standard_text

SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 16}
IDS = torch.randint(3, 50, (24, 8), generator=torch.Generator().manual_seed(0))
MASK = (torch.arange(8) < 4 + torch.arange(24)[:, None] % 5).long()


def llama(**options):
    return hf.LlamaForCausalLM(hf.LlamaConfig(vocab_size=96, num_key_value_heads=2, **SMALL, **options))


def t5():
    sizes = {"d_model": 16, "d_kv": 4, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    return hf.T5ForConditionalGeneration(hf.T5Config(vocab_size=50, decoder_start_token_id=0, **sizes))


@pytest.mark.parametrize(
    ("build", "inputs", "heads"),
    [
        (llama, IDS, 4),
        (lambda: llama(attn_implementation="eager"), IDS, 4),
        (t5, {"input_ids": IDS, "attention_mask": MASK, "labels": IDS[:, :5]}, 6),
    ],
)
def test_a_cut_generates_with_its_cache_what_it_does_without(build, inputs, heads):
    torch.manual_seed(0)
    ranks = empirical.head_ranks(build(), inputs)
    assert len(ranks.heads) == heads
    options = {"max_new_tokens": 3, "output_logits": True, "return_dict_in_generate": True}
    cached, uncached, whole = (
        torch.stack(ranks.cut(m_h=m_h).generate(IDS[:1], use_cache=cache, **options).logits)
        for m_h, cache in ((1, True), (1, False), (4, True))
    )
    torch.testing.assert_close(cached, uncached)
    assert not torch.equal(cached, whole)


@pytest.mark.parametrize("part", ["keys", "values"])
def test_grouped_heads_are_cut_alike_in_every_layout_that_padding_brings(part):
    """With a mask, the fused path repeats the keys, and packs a group's queries while it generates."""
    torch.manual_seed(0)
    fused, eager = llama(initializer_range=0.3), llama(attn_implementation="eager")
    eager.load_state_dict(fused.state_dict())
    mask = MASK.flip(1).index_fill(0, torch.arange(4), 1)
    prompts = {"input_ids": IDS, "attention_mask": mask}
    options = {"max_new_tokens": 3, "output_logits": True, "return_dict_in_generate": True}
    found = [empirical.head_ranks(model, prompts, part) for model in (fused, eager)]
    assert found[0].curve.to_numpy() == pytest.approx(found[1].curve.to_numpy(), rel=1e-2)
    logits = [torch.stack(ranks.cut(m_h=2).generate(**prompts, **options).logits) for ranks in found]
    torch.testing.assert_close(*logits, atol=1e-3, rtol=0)


def test_tokens_under_an_attention_mask_are_not_scored():
    model = llama()
    first, second = (
        empirical.head_ranks(model, {"input_ids": IDS.where(MASK == 1, pad), "attention_mask": MASK}).curve
        for pad in (0, 7)
    )
    assert first.to_numpy() == pytest.approx(second.to_numpy(), rel=1e-3)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    torch.manual_seed(0)
    llama(max_position_embeddings=64).save_pretrained(folder)
    tokenizer = Tokenizer(models.WordLevel({letter: index for index, letter in enumerate(ALPHABET)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split("", "isolated")
    hf.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    (folder / "text.txt").write_text(standard_text("prose")[:2000], encoding="utf-8")
    (folder / "short.txt").write_text("too short", encoding="utf-8")
    return folder


def test_the_command_writes_a_cut_that_loads(folder, tmp_path, capsys):
    asked = ["heads", str(folder), "--text", str(folder / "text.txt"), "--length", "16", "--sample", "120"]
    assert main([*asked, "--out", str(tmp_path / "out"), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed == json.loads((tmp_path / "out" / "heads.json").read_bytes())
    assert sum(printed["cut"]["ranks"]) == 8 and (tmp_path / "out" / "heads.png").exists()
    ranks = empirical.head_ranks(folder, standard_text("prose")[:2000], length=16, sample=120)
    loaded = empirical.HeadRanks.load(tmp_path / "out" / "cut.safetensors", folder, IDS)
    assert torch.equal(loaded(IDS).logits, ranks.cut(m_h=2)(IDS).logits)


def test_an_adapters_folder_is_read_on_its_base_with_the_bases_tokenizer(folder, tmp_path):
    torch.manual_seed(0)
    lora = peft.LoraConfig(target_modules=["q_proj", "k_proj"], init_lora_weights=False, lora_alpha=500)
    tuned = peft.get_peft_model(hf.LlamaForCausalLM.from_pretrained(folder), lora).eval()
    tuned.save_pretrained(tmp_path)
    whole = empirical.head_ranks(tmp_path, folder / "text.txt", length=16, sample=24).cut(m_h=4)
    with tuned.disable_adapter():
        assert not torch.allclose(whole(IDS).logits, tuned(IDS).logits, atol=1e-4)
    torch.testing.assert_close(whole(IDS).logits, tuned.merge_and_unload()(IDS).logits)


def test_a_saved_model_keeps_its_generation_settings_and_cannot_choose_its_attention_code(folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    config = json.loads((folder / "config.json").read_bytes()) | {"attn_implementation": "no_such_kernel"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    hf.GenerationConfig(max_new_tokens=3, min_new_tokens=3).save_pretrained(tmp_path)
    assert empirical.head_ranks(tmp_path, IDS).cut(m_h=2).generate(IDS[:1]).shape == (1, 8 + 3)


@pytest.mark.parametrize(
    ("model", "text", "more", "cause"),
    [
        ("", "absent.txt", [], "no text file"),
        ("", "short.txt", [], "too few tokens"),
        ("", "text.txt", ["--length", "65"], "at most 64 tokens"),
        ("", "text.txt", ["--part", "queries"], "part must be"),
        ("text.txt", "text.txt", [], "not a checkpoint"),
    ],
)
def test_bad_input_gets_one_line(folder, capsys, model, text, more, cause):
    assert main(["heads", str(folder / model), "--text", str(folder / text), *more]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line
