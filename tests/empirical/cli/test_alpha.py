import inspect
import io
import json
import zipfile

import numpy as np
import pytest
from numpy.lib import format as npy

import empirical
from empirical.cli import main
from empirical.cli.alpha import alpha
from empirical.estimation.alpha.npz import read_npz

X = np.random.default_rng(0).normal(size=(60, 3, 2))
Y = X[..., 0]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_command_gives_what_the_function_does_and_draws_it(capsys, tmp_path):
    np.savez("my data.npz", X=X, y=Y)
    options = "--m-h 1,2,4 --m-ff 12 --heads 2 --layers 2 --seeds 1 --steps 2 --json"
    assert main(["alpha", "my data.npz", *options.split()]) == 0
    expected = empirical.estimate_alpha(X, Y, m_h=[1, 2, 4], m_FF=12, H=2, L=2, seeds=1, steps=2)
    assert json.loads(capsys.readouterr().out) == {**expected.to_dict(), "plot": "my data-alpha.png"}
    assert (tmp_path / "my data-alpha.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["mask", "attention_mask", "Mask"])
def test_a_file_of_token_ids_is_read_with_its_mask(capsys, name):
    ids, mask = (X[..., 0] > 0) + 2 * (X[..., 1] > 0), np.arange(3) < 2 + np.arange(60)[:, None] % 2
    np.savez("data.npz", X=np.where(mask, ids, -100), y=ids[:, 0], **{name: mask.astype(int)})
    options = "--tokens --classes --measure train --m-h 1,2 --seeds 1 --steps 2 --json"
    assert main(["alpha", "data.npz", *options.split()]) == 0
    expected = empirical.estimate_alpha(
        ids, ids[:, 0], mask=mask, tokens=True, classes=True, measure="train", m_h=[1, 2], seeds=1, steps=2
    )
    assert json.loads(capsys.readouterr().out) == {**expected.to_dict(), "plot": "data-alpha.png"}


def test_the_command_has_the_defaults_of_the_function():
    ours, theirs = (inspect.signature(function).parameters for function in (alpha, empirical.estimate_alpha))
    for name in ours.keys() & theirs.keys() - {"y"}:
        assert ours[name].default == theirs[name].default


@pytest.mark.parametrize(
    "save",
    [
        lambda path: np.savez(path, X, Y),
        lambda path: np.savez_compressed(path, x=X, Y=Y, notes=np.array([{}])),
        lambda path: np.savez(path, X=np.asfortranarray(X), y=Y.astype(">f8")),
    ],
    ids=["unnamed", "compressed, other case, a pickle beside", "column-major, big-endian"],
)
def test_files_as_people_save_them_read_alike(save):
    save("data.npz")
    for read, saved in zip(read_npz("data.npz"), (X, Y), strict=True):
        np.testing.assert_array_equal(read, saved)


def header_alone(shape):
    header = io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile("data.npz", "w") as archive:
        archive.writestr("X.npy", header.getvalue())


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        (lambda folder: None, [], "cannot read data.npz: No such file"),
        (lambda folder: (folder / "data.npz").write_text(""), [], "not an .npz file"),
        (lambda folder: np.savez("data.npz", tokens=X, y=Y), [], "unknown array 'X': choose from tokens, y"),
        (lambda folder: np.savez("data.npz", X=np.array([{}]), y=Y), [], "real numbers, not of object"),
        (lambda folder: header_alone((10**6, 10**6)), [], "the limit is 134,217,728"),
        (lambda folder: header_alone((60, 3)), [], "damaged"),
        (
            lambda folder: np.savez("data.npz", X=-(Y > 0).astype(int), y=Y),
            ["--tokens"],
            "negative token id -1",
        ),
        (lambda folder: np.savez("data.npz", X=(Y > 0).astype(int), y=Y), [], "--no-tokens"),
        (lambda folder: np.savez("data.npz", X=X, y=Y, mask=Y > 0), [], "is all padding"),
        (lambda folder: np.savez("data.npz", X=X, y=Y), ["--mask", "valid"], "unknown array 'valid'"),
        (lambda folder: None, ["--m-h", "1;2"], "--m-h takes whole numbers"),
        (lambda folder: None, ["--plot", "figure.txt"], "--plot must end in"),
    ],
)
def test_bad_input_gets_one_line(capsys, tmp_path, make, options, cause):
    make(tmp_path)
    assert main(["alpha", "data.npz", *options]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
