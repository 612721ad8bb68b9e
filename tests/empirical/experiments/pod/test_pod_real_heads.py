import pytest

import empirical
from empirical.cli import main
from empirical.experiments import dry_run
from empirical.experiments.pod.pod_real_heads import model_stamp
from empirical.inputs.checkpoints import pretrained
from empirical.training.texts import standard_text


@pytest.mark.parametrize("part", ["keys", "values"])
def test_each_heads_cost_is_predicted(tmp_path, part):
    done = empirical.run("pod-real-heads", preset="tiny", part=part, sequences=800, out=tmp_path, jobs=1)
    cuts = done.summary["heads"]
    assert len(cuts) == 8
    assert [cut["predicted"] for cut in cuts] == pytest.approx([cut["measured"] for cut in cuts], rel=0.3)


def test_runs_are_not_reused_for_a_changed_text_or_model(tmp_path):
    text, asked = tmp_path / "text.txt", {"preset": "tiny", "layers": 0, "heads": 0, "out": tmp_path / "out"}
    text.write_text(standard_text("prose")[:2000], encoding="utf-16")
    empirical.run("pod-real-heads", text=text, jobs=1, **asked)
    text.write_text(standard_text("prose")[:2000], encoding="utf-8-sig")
    assert dry_run("pod-real-heads", text=text, **asked)["to_do"] == 0
    text.write_text(standard_text("prose")[1:2000], encoding="utf-8")
    assert dry_run("pod-real-heads", text=text, **asked)["to_do"] == 1

    before = model_stamp(str(tmp_path))
    (tmp_path / "model.safetensors").write_bytes(b"new")
    assert model_stamp(str(tmp_path)) != before


def refusal(capsys, tmp_path, setting):
    assert (
        main(["run", "pod-real-heads", "--preset", "tiny", "--out", str(tmp_path / "out"), "--set", setting])
        == 2
    )
    assert not (tmp_path / "out").exists()
    (line,) = capsys.readouterr().err.splitlines()
    return line


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("layers=2", "layers must be from 0 to 1"),
        ("heads=0,2", "heads must be from 0 to 1"),
        ("m_h=1,16", "m_h must be below 16"),
        ("text=some words", "text must name a file"),
    ],
)
def test_bad_settings_get_one_line(capsys, tmp_path, setting, cause):
    assert cause in refusal(capsys, tmp_path, setting)


def test_too_little_text_gets_one_line(capsys, tmp_path):
    (tmp_path / "text.txt").write_text("again " * 999)
    assert "3 different examples" in refusal(capsys, tmp_path, f"text={tmp_path / 'text.txt'}")


def test_a_missing_transformers_gets_one_line(capsys, tmp_path, monkeypatch):
    monkeypatch.setattr(pretrained, "find_spec", lambda name: None)
    (tmp_path / "saved").mkdir()
    (tmp_path / "saved" / "config.json").write_text('{"model_type": "gpt2"}')
    assert "pip install 'transformer-bounds[hf]'" in refusal(capsys, tmp_path, f"model={tmp_path / 'saved'}")
