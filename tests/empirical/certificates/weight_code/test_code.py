"""The weight code: round trips, prefix-freeness, what it exploits, and bad bytes."""

import copy
import itertools
import math
import zlib

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch import nn

from bounds import InputError
from empirical.certificates import decode
from empirical.certificates.weight_code.arithmetic import Reader, Table, sequence, write
from empirical.certificates.weight_code.candidates import candidates
from empirical.certificates.weight_code.code import HEADER_BYTES, encode
from empirical.certificates.weight_code.integers import MAX_MAGNITUDE, integers, read_integers
from empirical.certificates.weight_code.recipes import Recipe, matrix_shape


def codeword_of(array):
    return write(integers(array))


def as_text(codeword, bits):
    return "".join(f"{byte:08b}" for byte in codeword)[:bits]


ELEMENTS = [st.integers(-1, 1), st.integers(-300, 300), st.integers(-MAX_MAGNITUDE, MAX_MAGNITUDE)]


@pytest.mark.parametrize("elements", ELEMENTS)
@pytest.mark.parametrize("fill", [st.just(0), st.nothing(), None])
@given(data=st.data())
def test_integers_come_back(elements, fill, data):
    array = data.draw(arrays(np.int64, st.integers(1, 60), elements=elements, fill=fill))
    codeword, bits = codeword_of(array)
    reader = Reader(codeword)
    np.testing.assert_array_equal(read_integers(reader, array.shape), array)
    assert reader.finish() == bits
    assert len(codeword) == math.ceil(bits / 8)
    assert -1e-9 <= bits - integers(array).bits <= 2 + 1e-9


def test_no_codeword_begins_another():
    every_array = itertools.product(range(-2, 3), repeat=4)
    words = sorted(as_text(*codeword_of(np.array(values))) for values in every_array)
    assert not any(later.startswith(word) for word, later in itertools.pairwise(words))
    assert sum(2.0 ** -len(word) for word in words) <= 1


@given(arrays(np.int64, 12, elements=st.integers(-9, 9)), st.text("01", min_size=1, max_size=200))
def test_what_follows_a_codeword_does_not_matter(array, more):
    text = as_text(*codeword_of(array)) + more
    text += "1" * (-len(text) % 8)
    reader = Reader(int(text, 2).to_bytes(len(text) // 8, "big"))
    np.testing.assert_array_equal(read_integers(reader, (12,)), array)


def test_a_carry_runs_through_many_bytes():
    # The middle third keeps straddling 1/2, so the settled bytes are 7f ff ff … until the last symbol.
    values, table = np.array([1] * 300 + [2]), Table(np.arange(3), np.ones(3, dtype=np.int64))
    for length in (50, 301):
        codeword, _ = write(sequence(values[-length:], table))
        np.testing.assert_array_equal(Reader(codeword).sequence(length, table), values[-length:])


def test_a_long_array_costs_its_entropy():
    array = np.random.default_rng(0).choice([0, 3, -7], p=[0.9, 0.06, 0.04], size=20_000)
    counts = np.unique(array, return_counts=True)[1]
    assert codeword_of(array)[1] == pytest.approx(-(counts * np.log2(counts / array.size)).sum(), rel=0.01)


class Holder(nn.Module):
    def __init__(self, tensors):
        super().__init__()
        for index, tensor in enumerate(tensors):
            self.register_buffer(f"t{index}", tensor.clone())


@st.composite
def recipes(draw):
    shape = tuple(draw(st.lists(st.integers(1, 4), max_size=3)))
    dtype = draw(st.sampled_from([torch.float64, torch.float32, torch.bfloat16, torch.int64, torch.bool]))
    like = torch.randn(shape, generator=torch.Generator().manual_seed(draw(st.integers(0, 99)))).to(dtype)
    rows, columns = matrix_shape(shape)
    forms = [[], [(rows, columns)]]
    if dtype.is_floating_point and min(rows, columns) > 1:
        rank = draw(st.integers(1, min(rows, columns)))
        forms.append([(rows, rank), (rank, columns)])
    factors = [
        draw(arrays(np.int64, size, elements=st.integers(-99, 99))) for size in draw(st.sampled_from(forms))
    ]
    return Recipe(like, draw(st.booleans()), draw(st.integers(-200, 200)), tuple(factors))


@given(st.lists(recipes(), max_size=4))
def test_models_come_back_exactly(described):
    code, bits = encode(described, has_start=True)
    decoded = decode(code, Holder([recipe.like for recipe in described]))
    assert len(code) == HEADER_BYTES + math.ceil(bits / 8)
    for buffer, recipe in zip(decoded.buffers(), described, strict=True):
        assert buffer.dtype == recipe.like.dtype
        assert torch.equal(buffer, recipe.tensor())


def bits_to_reach(trained, relative_error, start=None):
    front = candidates("w", trained, trained if start is None else start, has_start=start is not None)
    return min(recipe.bits for recipe, error in front if error <= relative_error * trained.square().sum())


def test_structure_is_cheap():
    generator = torch.Generator().manual_seed(0)

    def normal(*shape):
        return torch.randn(shape, generator=generator)

    dense = normal(32, 32)
    full_price = bits_to_reach(dense, 1e-3)
    # Shannon: Gaussian entries at this error need five bits each. A scalar grid adds a quarter of a bit.
    assert 0.95 < full_price / (1024 * math.log2(1e3) / 2) < 1.12
    assert bits_to_reach(normal(32, 2) @ normal(2, 32), 1e-3) < full_price / 5
    assert bits_to_reach(dense * (normal(32, 32) > 2), 1e-3) < full_price / 10
    assert bits_to_reach(torch.tensor([-1.37, 0.291])[(dense > 0).long()], 1e-3) < 1024 + 60
    assert bits_to_reach(torch.diag(torch.full((27,), 1.25), 5), 1e-3) < 60
    assert bits_to_reach(dense + 0.05 * normal(32, 32), 1e-3, start=dense) < full_price / 3


@pytest.fixture
def small():
    model = nn.Linear(3, 2)
    described = [
        Recipe(model.weight, False, -6, (np.array([[3], [-1]]), np.array([[2, 0, -5]]))),
        Recipe(model.bias, False, 1, (np.array([[0], [4]]),)),
    ]
    return model, encode(described, has_start=False)[0]


def test_version_one_bytes_keep_their_meaning(small):
    stored = bytes.fromhex("54425701b35bdabc38a02d317c14caa1b3255800")
    decoded = decode(stored, nn.Linear(3, 2))
    assert decoded.weight.tolist() == [[2.25, 0, -5.625], [-0.75, 0, 1.875]]
    assert decoded.bias.tolist() == [0, 5]
    assert small[1] == stored


def test_cut_altered_or_extended_bytes_are_refused(small):
    model, code = small
    cut = [code[:end] for end in range(len(code))]
    altered = [code[:at] + bytes([code[at] ^ 16]) + code[at + 1 :] for at in range(len(code))]
    for bad in [*cut, *altered, code + b"\0", code + bytes(10**6)]:
        with pytest.raises(InputError):
            decode(bad, model)


def test_messages_name_the_cause(small):
    model, code = small
    for bad, cause in [
        (code[:-1], "cut short"),
        (b"PK\3\4" + code, "not a weight code"),
        (b"TBW\2" + code[4:], "version 2"),
        ("model.tbw", "must be bytes"),
    ]:
        with pytest.raises(InputError, match=cause):
            decode(bad, model)
    with pytest.raises(InputError, match="another model"):
        decode(code, nn.Linear(2, 3))


def test_another_start_is_noticed():
    start = nn.Linear(3, 2, bias=False)
    code, _ = encode([Recipe(start.weight, True, 0, (np.eye(2, 3, dtype=np.int64),))], has_start=True)
    other = copy.deepcopy(start)
    other.weight.data[0, 0] += 1e-3
    with pytest.raises(InputError, match="the very `start`"):
        decode(code, other)


def test_nonsense_with_a_valid_checksum_is_refused():
    model, generator = nn.Linear(6, 5), np.random.default_rng(0)
    words = [generator.bytes(size) for size in generator.integers(1, 60, 600)]
    for word in [*words, bytes(40), b"\xff" * 40]:
        with pytest.raises(InputError):
            decode(b"TBW\1" + zlib.crc32(word).to_bytes(4, "big") + bytes(4) + word, model)
