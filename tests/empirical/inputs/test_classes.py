"""Classes or numbers, logits or probabilities, trained or not."""

import copy

import pytest
import torch
from torch import nn

from bounds import InputError
from empirical.inputs.classes import are_classes
from empirical.inputs.reading import read_examples
from empirical.inputs.untrained import check_untrained

X = torch.randn(200, 2, generator=torch.Generator().manual_seed(0))
Y = (X[:, 0] > 0).long()


class Then(nn.Linear):
    def __init__(self, outputs, last):
        super().__init__(2, outputs)
        self.last = last

    def forward(self, x):
        return self.last(super().forward(x))


@pytest.mark.parametrize(
    ("outputs", "targets", "classes"),
    [
        (1, Y.float(), True),
        (1, Y.bool()[:, None], True),
        (3, 2.0 * Y, True),
        (2, torch.eye(2)[Y], True),
        (2, X.softmax(1), True),
        (1, 5 * Y, False),
        (1, X[:, 0].sigmoid(), False),
        (2, X, False),
    ],
)
def test_the_shapes_and_values_decide_and_not_the_type(outputs, targets, classes):
    assert are_classes(nn.Linear(2, outputs), read_examples((X, targets))) is classes


@pytest.mark.parametrize(
    ("outputs", "last"),
    [
        (1, torch.sigmoid),
        (1, lambda z: 1 / (1 + (-z).exp())),
        (2, lambda z: z.softmax(1)[:, 1]),
        (2, lambda z: z.exp() / z.exp().sum(1, keepdim=True)),
    ],
)
def test_probabilities_are_refused_however_they_are_made(outputs, last):
    with pytest.raises(InputError, match="probabilities, not logits"):
        are_classes(Then(outputs, last), read_examples((X, Y)))
    assert not are_classes(Then(1, torch.sigmoid), read_examples((X, X[:, 0].sigmoid())))


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("last", [lambda z: z, torch.relu, torch.tanh])
def test_small_logits_are_not_taken_for_probabilities(outputs, last):
    model = Then(outputs, last)
    model.weight.data *= 1e-3
    model.bias.data.fill_(0.5)
    assert are_classes(model, read_examples((X, Y)))


def test_scored_padding_under_a_tokenizers_mask_is_refused():
    mask = (torch.arange(6) < torch.tensor([[2], [4], [6]])).long()
    ids = torch.randint(1, 9, (3, 6)) * mask
    encoded = {"input_ids": ids, "attention_mask": mask}
    prompt_ignored = ids.index_fill(1, torch.tensor(0), -100)
    for targets in (ids, prompt_ignored, torch.arange(18).view(3, 6)):
        with pytest.raises(InputError, match="attention_mask marks padding"):
            read_examples((encoded, targets))
    translation = torch.arange(18).view(3, 6).index_fill(1, torch.tensor(5), -100)
    six_classes = torch.arange(18.0).view(3, 6).cos().softmax(1)
    for targets in (ids.masked_fill(mask == 0, -100), translation, torch.arange(3), six_classes):
        assert read_examples((encoded, targets)).targets.equal(targets)


@pytest.mark.parametrize("classes", [True, False])
def test_a_make_model_that_fits_is_told_from_a_lucky_one(classes):
    """In two dimensions, a new model often classifies well by luck."""
    data, trained = read_examples((X, Y if classes else X[:, 0])), nn.Linear(2, 1, bias=False)
    trained.weight.data = torch.tensor([[0.9, 0.1]])
    check_untrained(lambda: nn.Linear(2, 1, bias=False), data, classes=classes)
    with pytest.raises(InputError, match=r"already fits the data.*pretrained=True"):
        check_untrained(lambda: copy.deepcopy(trained), data, classes=classes)
