import numpy as np
import pandas as pd
import pytest
import torch
from huggingface_hub import errors as hub_errors
from torch import nn

import empirical
from empirical.audits.network.opening import open_model
from empirical.cli import main
from empirical.experiments import dry_run
from empirical.experiments.pod import real_heads_data
from empirical.experiments.pod.real_heads_curves import head_curves
from empirical.experiments.pod.real_heads_data import Head, extract
from empirical.experiments.pod.real_heads_students import Teacher, train_students
from empirical.experiments.pod.real_heads_text import load_text, model_stamp
from empirical.training.streams import stream


def test_an_extracted_head_is_that_of_the_real_module():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        encoder = (
            nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), 2).double().eval()
        )
    x = torch.randn(600, 4, 8, dtype=torch.float64, generator=stream(0))  # more than one chunk
    heads = dict(extract(open_model(encoder, None, {}, None).network, list(x), [(1, 1), (0, 0)]))
    assert list(heads) == [(0, 0), (1, 1)]

    hidden, attention = encoder.layers[0](x), encoder.layers[1].self_attn
    with torch.no_grad():
        attention.out_proj.weight[:, :4] = attention.out_proj.bias[:] = 0  # head 1 alone
    output, weights = attention(hidden, hidden, hidden, average_attn_weights=False)
    ours = (heads[1, 1].queries @ heads[1, 1].keys.mT).softmax(2)
    torch.testing.assert_close(ours, weights[:, 1].float())
    torch.testing.assert_close((ours @ heads[1, 1].values).norm(dim=2), output.norm(dim=2).float())


def made_up_head(strengths):
    queries, keys, values = torch.randn(3, 120, 8, len(strengths), generator=stream(1))
    return Head(
        queries * torch.tensor(strengths), keys + 3, values, torch.ones(8, 8, dtype=torch.bool).triu(1)
    )


def test_the_error_is_that_of_torch_attention_over_its_variance_and_the_spectrum_that_of_all_pairs():
    head = made_up_head([1, 0.5, 0.2, 0.1])
    teacher, seen = Teacher(head, "cpu"), torch.arange(100)
    true, cut = (
        nn.functional.scaled_dot_product_attention(
            head.queries[seen, :, :m], head.keys[seen, :, :m], head.values[seen], is_causal=True, scale=1
        ).flatten(0, 1)
        for m in (4, 1)
    )
    logits = head.queries[seen, None, :, :1] @ head.keys[seen, None, :, :1].mT
    expected = (true - cut).square().sum(1).mean() / true.var(0, correction=0).sum()
    assert teacher.errors(logits, seen).item() == pytest.approx(expected.item(), rel=1e-4)

    pairs = head.queries[:100].flatten(0, 1) @ head.keys[:100].flatten(0, 1).T
    singular_values = torch.linalg.svdvals(pairs - pairs.mean(1, keepdim=True))[:4] / len(pairs)
    np.testing.assert_allclose(teacher.spectrum, singular_values, rtol=1e-4)


def test_a_student_reaches_a_head_of_its_own_rank_and_no_higher_one():
    teacher = Teacher(made_up_head([1, 0.7, 0, 0]), "cpu")
    _, (narrow, *enough) = train_students(teacher, [1, 2, 3], seed=0, steps=200, batch=16, rate=0.05)
    assert narrow > 0.03 and max(enough) < 1e-3


def test_runs_are_not_reused_for_a_changed_text_or_model(tmp_path):
    text, asked = tmp_path / "text.txt", {"preset": "tiny", "layers": 0, "out": tmp_path / "out"}
    text.write_text(load_text(None)[:2000], encoding="utf-16")
    [head] = empirical.run("pod-real-heads", text=text, jobs=1, **asked).summary["heads"]
    assert {"layer", "head", "alpha", "alpha_spectrum", "reliable"} <= head.keys() and not head["reliable"]
    text.write_text(load_text(None)[:2000], encoding="utf-8-sig")
    assert dry_run("pod-real-heads", text=text, **asked)["to_do"] == 0
    text.write_text(load_text(None)[1:2000], encoding="utf-8")
    assert dry_run("pod-real-heads", text=text, **asked)["to_do"] == 1

    before = model_stamp(str(tmp_path))
    (tmp_path / "model.safetensors").write_bytes(b"new")
    assert model_stamp(str(tmp_path)) != before


def test_both_alphas_of_a_power_law_are_its_own_and_a_diverged_head_is_unreliable():
    spectrum, widths = np.arange(1.0, 65) ** -0.9, [1, 2, 4, 8, 16]
    errors = [0.3 * sum(spectrum[m_h:] ** 2) for m_h in widths]
    run = {"layer": 0, "seed": 0, "m_h": widths, "spectrum": spectrum, "mse": errors, "train_mse": errors}
    run |= {"longer_mse": errors[-1], "longer_train_mse": errors[-1]}
    runs = [run | {"head": head, "status": status} for head, status in enumerate(["ok", "diverged"])]
    good, diverged = (curve.summary() for curve in head_curves(pd.DataFrame(runs)))
    measured = [good[name] for name in ("alpha", "alpha_spectrum", "factor", "largest_miss")]
    assert measured == pytest.approx([0.9, 0.9, 0.3, 1], rel=1e-3)
    assert good["reliable"] and not diverged["reliable"] and diverged["flags"] == ["diverged"]


def test_a_repeated_paragraph_is_read_once(tmp_path):
    (tmp_path / "text").write_bytes(b"one\r\ntwo\r\n\r\nthree\r\n \r\none  two\r\n")
    assert load_text(str(tmp_path / "text")) == "one two three"


def refusal(capsys, tmp_path, *settings):
    changes = [word for setting in settings for word in ("--set", setting)]
    assert main(["run", "pod-real-heads", "--preset", "tiny", "--out", str(tmp_path / "out"), *changes]) == 2
    assert not (tmp_path / "out").exists()
    (line,) = capsys.readouterr().err.splitlines()
    return line


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("layers=2", "layers must be from 0 to 1"),
        ("heads=0,2", "heads must be from 0 to 1"),
        ("m_h=1,16", "m_h must be below 16"),
        ("m_h=4", "m_h must list from 2"),
        ("sequences=30000", "sequences must be from 30 to 16,384"),
        ("text=some words", "text must name a file"),
    ],
)
def test_bad_settings_get_one_line(capsys, tmp_path, setting, cause):
    assert cause in refusal(capsys, tmp_path, setting)


@pytest.mark.parametrize(
    ("content", "cause"), [(" \n", "is empty"), ("again " * 999, "3 different sequences")]
)
def test_too_little_text_gets_one_line(capsys, tmp_path, content, cause):
    (tmp_path / "text.txt").write_text(content)
    assert cause in refusal(capsys, tmp_path, f"text={tmp_path / 'text.txt'}")


def test_a_missing_transformers_gets_one_line(capsys, tmp_path, monkeypatch):
    monkeypatch.setattr(real_heads_data, "find_spec", lambda name: None)
    assert "pip install 'transformer-bounds[hf]'" in refusal(capsys, tmp_path, "model=some/model")


def test_a_model_that_cannot_be_downloaded_gets_one_line(capsys, tmp_path, monkeypatch):
    def offline(*arguments, **options):
        raise hub_errors.LocalEntryNotFoundError("no network")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    assert "the Hub cannot be reached" in refusal(capsys, tmp_path, "model=some/model")


@pytest.mark.verify
def test_the_two_alphas_agree_on_an_encoder(verify_runs):
    """Nothing was tuned on this model. The run on distilgpt2 is kept with the docs."""
    done = empirical.run(
        "pod-real-heads", model="google-bert/bert-base-uncased", out=verify_runs / "encoder-heads", jobs=1
    )
    heads = done.summary["heads"]
    assert len(heads) == 12 and set(done.table["status"]) == {"ok"}
    assert np.median([abs(head["alpha"] - head["alpha_spectrum"]) for head in heads]) <= 0.15
