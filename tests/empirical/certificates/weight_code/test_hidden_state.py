"""What `certify` accepts in a model besides its weights."""

import array
import collections
import copy
import dataclasses
import enum
import functools
import io
import logging
import types

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.spatial
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune

from bounds import InputError
from empirical import certify
from empirical.certificates import decode
from empirical.certificates.weight_code.hidden_state import check_nothing_is_hidden

ROWS = np.arange(8.0).reshape(4, 2)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def quickly(model, data, loss="zero-one", **options):
    return certify(model, data, loss, evaluations=10, **options)


def own_labels(model, *shape):
    x = torch.randn(*shape)
    return x, model(x).argmax(-1)


class Slotted:
    __slots__ = ("empty", "rows")

    def __init__(self):
        self.rows = ROWS


class ClassLevel:
    rows = ROWS


class Tagged(str):
    pass


def tagged():
    text = Tagged("mode")
    text.rows = ROWS
    return text


def reads_a_global():
    return ROWS


HIDING_PLACES = {
    "table": lambda: pd.DataFrame(ROWS),
    "slots": Slotted,
    "class attribute": ClassLevel,
    "class": lambda: ClassLevel,
    "compiled array": lambda: array.array("d", [1]),
    "compiled tree": lambda: scipy.spatial.cKDTree(ROWS),
    "sparse": lambda: scipy.sparse.csr_array(ROWS),
    "stream": lambda: io.BytesIO(b"0110"),
    "iterator": lambda: iter([0, 1]),
    "builtin method": lambda: {0: ROWS}.get,
    "keyword default": lambda: lambda *, rows=ROWS: rows,
    "global": lambda: reads_a_global,
    "cached function": lambda: functools.cache(reads_a_global),
    "default factory": lambda: collections.defaultdict(reads_a_global),
    "text with attributes": tagged,
    "unregistered module": lambda: [nn.Linear(2, 2)],
}


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_state_that_is_not_known_to_be_harmless_is_refused(place):
    model = nn.Sequential(nn.Linear(3, 2))
    model[0].memory = HIDING_PLACES[place]()
    with pytest.raises(InputError, match=r"'0\.memory' .*would not pay for"):
        check_nothing_is_hidden(model, None)


class OnItsClass(nn.Linear):
    rows = ROWS


class InItsSlot(nn.Linear):
    __slots__ = ("rows",)


class ReadsAGlobal(nn.Linear):
    def forward(self, x):
        return super().forward(x) + self.offset()

    def offset(self):
        return float(reads_a_global().sum())


def test_state_on_the_model_its_class_or_its_weights_is_refused():
    slotted, marked, scattered = InItsSlot(3, 2), nn.Linear(3, 2), nn.Linear(3, 2)
    slotted.rows = marked.weight.rows = ROWS
    vars(scattered).update({f"label_{row}": row % 2 for row in range(600)})
    for model, name in [(slotted, "'rows'"), (marked, "'weight.rows'"), (scattered, "label_")]:
        with pytest.raises(InputError, match=name):
            check_nothing_is_hidden(model, None)
    # A start shares these with the model, so it cannot show that they came before the data.
    for model, name in [(OnItsClass(3, 2), "OnItsClass.rows"), (ReadsAGlobal(3, 2), "ReadsAGlobal.offset")]:
        with pytest.raises(InputError, match=name):
            check_nothing_is_hidden(model, copy.deepcopy(model))


def test_a_table_passes_only_as_it_was_at_the_start():
    model = nn.Linear(3, 2)
    model.table = pd.DataFrame(ROWS.copy())
    start = copy.deepcopy(model)
    check_nothing_is_hidden(model, start)
    model.table.iloc[0, 0] = 5.0
    with pytest.raises(InputError, match="'table'"):
        check_nothing_is_hidden(model, start)


@dataclasses.dataclass(frozen=True, slots=True)
class Config:
    width: int = 3
    kind: enum.Enum = enum.Enum("Kind", "pre post").pre
    precision: torch.dtype = torch.float32


@functools.cache
def causal_mask(length):
    return torch.ones(length, length).tril()


class Ordinary(nn.Module):
    """Only its constructor and `fit` read an array."""

    scale = 0.5

    def __init__(self):
        super().__init__()
        self.config, self.options = Config(), types.SimpleNamespace(shape=torch.Size([2]), cut=slice(2))
        self.sizes = collections.namedtuple("Sizes", "d N")(3, len(ROWS))
        self.maps = [
            nn.functional.gelu,
            torch.tanh,
            nn.ReLU(),
            functools.partial(torch.softmax, dim=-1),
            np.exp,
        ]
        self.log, self.generator = logging.getLogger("model"), torch.Generator()
        self.recurrent, self.encoder = nn.LSTM(3, 4), nn.TransformerEncoderLayer(4, 2, 4, activation="gelu")

    @torch.no_grad()
    def forward(self, x):
        return causal_mask(len(x)) @ super(Ordinary, self).forward(x) * Config().width  # noqa: UP008

    def fit(self):
        return ROWS


def test_ordinary_settings_and_code_pass():
    model = Ordinary()
    check_nothing_is_hidden(model, None)
    model.maps.append(ROWS)
    with pytest.raises(InputError, match="'maps'"):
        check_nothing_is_hidden(model, None)


class Lazily:
    def __init__(self, scores):
        self.compute = lambda: scores

    @property
    def logits(self):
        return self.compute()


@pytest.mark.parametrize(
    ("wrap", "read"),
    [
        (dataclasses.make_dataclass("Output", ["logits"]), None),
        (Lazily, None),
        (lambda scores: types.SimpleNamespace(scores=scores), lambda outputs: outputs.scores),
        (lambda scores: scores.numpy(), torch.tensor),
        (lambda scores: scores.tolist(), torch.tensor),
        (lambda scores: scores.T, lambda outputs: outputs.T),
    ],
)
def test_batch_mixing_is_seen_through_any_wrapper(wrap, read):
    class Wrapped(nn.Linear):
        def forward(self, x):
            return wrap(super().forward(x + self.mixing * x.mean(0)))

    model, data = Wrapped(3, 2), (torch.randn(64, 3), torch.randint(2, (64,)))
    loss = "zero-one" if read is None else lambda outputs, targets: read(outputs).softmax(1)[:, 0]
    model.mixing = 0
    assert quickly(model, data, loss, b=1).n == 64
    model.mixing = 1
    with pytest.raises(InputError, match="rest of its batch"):
        quickly(model, data, loss, b=1)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "change",
    [
        lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
        lambda layer: prune.custom_from_mask(layer, "weight", torch.eye(2, 4)),
        nn.utils.weight_norm,
        nn.utils.spectral_norm,
        parametrizations.weight_norm,
    ],
)
def test_pruned_and_normed_models_are_certified(change):
    model = change(nn.Linear(4, 2, bias=False)).eval()
    x, y = own_labels(model, 1000, 4)
    certificate = certify(model, (x, y), "zero-one", evaluations=30)
    rebuilt = decode(certificate.code, change(nn.Linear(4, 2, bias=False)))
    assert (rebuilt(x).argmax(1) != y).double().mean().item() == pytest.approx(certificate.train_loss)
    assert certificate.original_train_loss == 0 and certificate.bound < 0.3


def test_a_model_pruned_after_its_start_was_copied():
    model = nn.Linear(4, 2)
    start = copy.deepcopy(model)
    nn.init.normal_(model.weight)
    prune.l1_unstructured(model, "weight", 0.5)
    assert certify(model, own_labels(model, 1000, 4), "zero-one", start=start, evaluations=30).bound < 0.3
    assert prune.is_pruned(model)


def test_a_pruned_weight_that_is_read_but_never_called_is_paid_for():
    class Reader(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = prune.identity(nn.Linear(4, 2), "weight")

        def forward(self, x):
            return x @ self.layer.weight.T

    model = Reader()
    x, y = own_labels(model, 300, 4)
    certificate = quickly(model, (x, y))
    assert torch.equal(decode(certificate.code, Reader())(x), certificate.model(x))


def test_repeats_count_once_and_a_start_that_fits_is_refused():
    model, untrained = nn.Linear(4, 2), nn.Linear(4, 2)
    x, y = own_labels(model, 200, 4)
    untrained.weight.data.zero_()
    assert quickly(model, (x, y), start=untrained).notes == ()
    assert quickly(model, (x.repeat(3, 1), y.repeat(3))).n == 200
    late = copy.deepcopy(model)
    late.weight.data += 1e-3
    with pytest.raises(InputError, match="start already has loss"):
        quickly(model, (x, y), start=late)
    assert quickly(model, (x, y), start=late, pretrained=True).bound < 0.2
