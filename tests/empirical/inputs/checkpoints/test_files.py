"""Checkpoints as people have them, whole and broken."""

import json
import os
import pickle
import subprocess
import sys

import huggingface_hub
import pytest
import torch
from huggingface_hub import errors

from bounds import InputError
from empirical.audits.network.measure import measure
from tests.empirical.audits.support import check_error, nano, opened, saved


def reads_like(model, real):
    return check_error(model, opened(real).real) < 1e-9


@pytest.mark.parametrize("shards", [1, 3])
def test_a_folder_of_safetensors(tmp_path, shards):
    real = nano()
    assert reads_like(opened(saved(real, tmp_path, shards=shards)), real)
    file = "model.safetensors" + ".index.json" * (shards > 1)
    assert reads_like(opened(str(tmp_path / file)), real)


@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod.", "module._orig_mod.", "model.network."])
def test_a_state_dict_under_any_prefix(tmp_path, prefix):
    real = nano()
    torch.save({prefix + name: tensor for name, tensor in real.state_dict().items()}, tmp_path / "weights.pt")
    assert reads_like(opened(tmp_path / "weights.pt", H=2), real)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_nanogpt_training_checkpoint_brings_its_own_settings(tmp_path, zipped, monkeypatch):
    monkeypatch.setattr("empirical.inputs.checkpoints.tensors._REMAP_AFTER_BYTES", 4000)
    real = nano(bias=False)
    checkpoint = {"model": real.state_dict(), "model_args": vars(real.config), "iter_num": 7, "optimizer": {}}
    torch.save(checkpoint, tmp_path / "ckpt.pt", _use_new_zipfile_serialization=zipped)
    model = opened(tmp_path / "ckpt.pt")
    assert model.family == "nanogpt"
    assert reads_like(model, real)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_configuration_saved_on_windows(tmp_path, encoding):
    real = nano()
    config = saved(real, tmp_path) / "config.json"
    config.write_text(json.dumps(vars(real.config), indent=1), encoding=encoding, newline="\r\n")
    assert reads_like(opened(tmp_path), real)


def test_two_copies_in_one_file_must_be_chosen_between():
    first, second = nano(), nano(n_layer=1)
    state = {
        f"{copy}.{name}": t
        for copy, real in [("net", first), ("ema", second)]
        for name, t in real.state_dict().items()
    }
    with pytest.raises(InputError, match="prefix="):
        opened(state, H=2)
    assert reads_like(opened(state, H=2, prefix="ema."), second)


@pytest.mark.parametrize("name", ["model.safetensors", "weights.pt"])
@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.99])
def test_a_truncated_file(tmp_path, name, kept):
    torch.save(nano().state_dict(), saved(nano(), tmp_path) / "weights.pt")
    os.truncate(tmp_path / name, int(kept * (tmp_path / name).stat().st_size))
    with pytest.raises(InputError, match=f"{name} is truncated"):
        opened(tmp_path / name, H=2)


class LeavesAMark:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("save", [torch.save, lambda data, path: path.write_bytes(pickle.dumps(data, 2))])
def test_a_pickle_that_holds_code_is_refused_and_not_run(tmp_path, save):
    save({"weight": LeavesAMark(tmp_path / "ran")}, tmp_path / "model.pt")
    with pytest.raises(InputError, match="never run"):
        opened(tmp_path / "model.pt")
    assert not (tmp_path / "ran").exists()


def test_a_whole_pickled_module_is_refused(tmp_path):
    torch.save(torch.nn.Linear(2, 2), tmp_path / "model.pt")
    with pytest.raises(InputError, match=r"save model.state_dict\(\)"):
        opened(tmp_path / "model.pt")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda t: t.index_fill(0, torch.tensor(1), torch.nan), "NaN or infinite"),
        (lambda t: t.index_fill(0, torch.tensor(1), -torch.inf).bfloat16(), "NaN or infinite"),
        (lambda t: t.to(torch.int8), "dequantise"),
        (lambda t: t.to("meta"), "meta device"),
        (lambda t: t[:1, :1].clone().expand(t.shape), "stores fewer entries"),
    ],
)
def test_weights_that_are_not_numbers_are_named(change, words):
    state, name = nano().state_dict(), "transformer.h.1.mlp.c_fc.weight"
    state[name] = change(state[name])
    with pytest.raises(InputError, match=f"{name}.*{words}"):
        measure(opened(state, H=2).steps)


@pytest.mark.parametrize(
    ("shard", "words"),
    [("gone.safetensors", "missing"), ("../other.safetensors", "own folder"), (None, "weight_map")],
)
def test_a_broken_index_of_shards(tmp_path, shard, words):
    index = saved(nano(), tmp_path, shards=2) / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {"lm_head.weight": shard}}))
    with pytest.raises(InputError, match=words):
        opened(tmp_path)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"model_type": "t5"}, "has no tensor .* drawn at random"),
        ({}, "--heads"),
        ({"n_head": 3}, "is H right"),
        ({"n_head": "2"}, "H must be a whole number"),
        ({"n_head": 2, "n_layer": 5}, "5 layers, but the weights have 2"),
        ({"n_head": 2, "activation_function": "mish"}, "unknown activation 'mish'"),
        ({"n_head": 2, "quantization_config": {"bits": 4}}, "quantised"),
        ({"n_head": 2, "add_cross_attention": True}, "cross-attention"),
        ({"n_head": 2, "model_type": "gpt2"}, "does not fit the layout gpt2"),
        ([], "one JSON object"),
    ],
)
def test_a_configuration_that_cannot_be_used(tmp_path, config, words):
    with pytest.raises(InputError, match=words):
        opened(saved(nano(), tmp_path, config=config))


def test_an_unknown_family_and_a_missing_tensor():
    with pytest.raises(InputError, match=r"unknown family.*weight_ih_l0"):
        opened(torch.nn.LSTM(2, 2).state_dict())
    state = nano().state_dict()
    del state["transformer.h.1.ln_2.weight"]
    with pytest.raises(InputError, match=r"no tensor 'transformer\.h\.1\.ln_2\.weight'"):
        opened(state, layout="nanogpt", H=2)


@pytest.mark.parametrize("name", ["model.pt", "./runs/best", "a/b/c", ""])
def test_a_mistyped_path_is_not_sent_to_the_hub(name, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    with pytest.raises(InputError, match="no file or folder"):
        opened(name)


@pytest.mark.parametrize("wanted", [None, "v1.0", "refs/pr/3"])
def test_a_hub_name_fetches_the_configuration_and_the_weights_alone(tmp_path, monkeypatch, wanted):
    real, fetched = nano(), []
    saved(real, tmp_path, shards=2)

    def download(repository, name, revision):
        assert (repository, revision) == ("someone/tiny", wanted)
        if not (tmp_path / name).exists():
            raise errors.EntryNotFoundError(name)
        fetched.append(name)
        return str(tmp_path / name)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert reads_like(opened("someone/tiny" + (f"@{wanted}" if wanted else "")), real)
    assert sorted(fetched) == sorted(path.name for path in tmp_path.iterdir())


def test_no_network(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match="Hub cannot be reached"):
        opened("someone/tiny")


_PEAK = """
import resource, sys, empirical
empirical.audit(sys.argv[1], H=4)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
"""


@pytest.mark.verify
@pytest.mark.parametrize("name", ["model.safetensors", "weights.pt"])
def test_memory_follows_the_largest_layer(tmp_path, name, monkeypatch):
    # Left alone, glibc keeps some 100 MB of freed arrays, which would hide what the audit itself holds.
    monkeypatch.setenv("MALLOC_MMAP_THRESHOLD_", str(2**20))

    def peak_megabytes(layers):
        real = nano(n_layer=layers, n_embd=512)
        torch.save(real.state_dict(), saved(real, tmp_path) / "weights.pt")
        # A child inherits its parent's peak, so a small process stands between.
        child = [sys.executable, "-c", _PEAK, str(tmp_path / name)]
        between = [sys.executable, "-c", f"import subprocess; subprocess.run({child!r}, check=True)"]
        return float(subprocess.run(between, capture_output=True, check=True).stdout)

    # The 16 further layers hold 200 MB.
    assert peak_megabytes(20) - peak_megabytes(4) < 50
