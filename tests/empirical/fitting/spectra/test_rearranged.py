import numpy as np
import pytest

from bounds import InputError
from empirical.fitting.spectra.rearranged import rearranged_spectra


def wave(u, v):
    return 1 + 2 * np.sin(2 * np.pi * u) * np.sin(2 * np.pi * v)


def test_mixing_gives_the_singular_values_worked_by_hand():
    # With x = 2πu and y = 2πv the mixed kernel is 1 + (1 − cos 2x)·cos y + sin 2x·sin y.
    even_part = np.linalg.svd([[1, 2**-0.5], [0, -0.5]], compute_uv=False)
    mixed = rearranged_spectra(wave, mixing=(1, 1), points=32, centre=False)["mixed"].singular_values
    assert mixed[:4] == pytest.approx([even_part[0], 0.5, even_part[1], 0])


def test_centring_removes_what_softmax_ignores():
    spectra = rearranged_spectra(wave, mixing=(1, 1), points=32)
    assert list(spectra) == ["original", "mixed"]
    assert spectra["original"].singular_values[:2] == pytest.approx([1, 0])
    assert spectra["mixed"].singular_values[:3] == pytest.approx([0.75**0.5, 0.5, 0])


def test_reordering_moves_the_tokens_and_keeps_a_full_spectrum():
    queries = []

    def kernel(u, v):
        queries.append(u.ravel())
        return np.minimum(u, v)

    spectra = rearranged_spectra(kernel, order=[2, 0, 1], points=5)
    assert queries[-1] * 12 == pytest.approx([9, 11, 1, 3, 5, 7])
    assert spectra["reordered"].singular_values == pytest.approx(spectra["original"].singular_values)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"order": [1, 2, 3]}, "each of the positions"),
        ({"order": []}, "each of the positions"),
        ({"mixing": (1, 1, 1)}, "two finite weights"),
        ({"mixing": (1, np.nan)}, "two finite weights"),
        ({"points": 10**12}, "the limit is 4,096"),
        ({"points": 2.5}, "whole number"),
        ({"kernel": np.eye(8)}, "must be a function"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        rearranged_spectra(**{"kernel": wave} | arguments)
