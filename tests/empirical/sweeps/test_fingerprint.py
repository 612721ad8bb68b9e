import pytest

from empirical.sweeps.fingerprint import fingerprint

NOTEBOOK = """
import dataclasses, functools
import numpy as np

RATE = 0.1
CONFIG = {"layers": [4, 4], "kinds": {"a", "b"}}
DATA = np.arange(5000)
UNUSED = 111
LOG = []

@dataclasses.dataclass
class Shape:
    width: int = 32

SHAPE = Shape(width=64)

class Model:
    def predict(self):
        return 7

    @staticmethod
    def start():
        return 11

@functools.cache
def helper(k):
    return helper(k - 1) if k else 3

def make(scale):
    def train(seed, steps=200):
        LOG.append(seed)  # a comment
        total = [RATE * helper(k) for k in CONFIG["layers"]]
        return sum(total) + Model().predict() * scale + DATA.sum() + SHAPE.width
    return train

train = make(2.5)
"""


def defined(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace["train"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("sum(total) +", "sum(total) -"),
        ("RATE * helper", "RATE / helper"),
        ("steps=200", "steps=201"),
        ("RATE = 0.1", "RATE = 0.2"),
        ("[4, 4]", "[4, 5]"),
        ("else 3", "else 4"),
        ("return 7", "return 8"),
        ("return 11", "return 12"),
        ("make(2.5)", "make(3.5)"),
        ("width=64", "width=65"),
        ("UNUSED = 111", "DATA[2500] = 0"),
    ],
)
def test_an_edit_that_could_change_the_result_is_noticed(before, after):
    assert fingerprint(defined(NOTEBOOK.replace(before, after))) != fingerprint(defined(NOTEBOOK))


@pytest.mark.parametrize(
    ("before", "after"),
    [("a comment", "another"), ("UNUSED = 111", "UNUSED = 2"), ("def make", "\n\ndef make")],
)
def test_comments_layout_and_unused_values_do_not_count(before, after):
    assert fingerprint(defined(NOTEBOOK.replace(before, after))) == fingerprint(defined(NOTEBOOK))


def test_running_the_function_does_not_change_its_fingerprint():
    train = defined(NOTEBOOK)
    before = fingerprint(train)
    train(0)
    assert fingerprint(train) == before


def test_a_wrapper_of_ones_own_counts_with_its_settings_even_if_it_cannot_be_pickled():
    class Scaled:
        def __init__(self, function, factor):
            self.__wrapped__, self.factor = function, factor

        def __call__(self, x):
            return self.factor * self.__wrapped__(x)

        def __reduce_ex__(self, protocol):
            raise TypeError("not for pickling")

    assert fingerprint(Scaled(abs, 1)) == fingerprint(Scaled(abs, 1)) != fingerprint(Scaled(abs, 2))
