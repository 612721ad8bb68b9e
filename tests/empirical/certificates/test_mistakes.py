"""Ordinary slips that would make a guarantee false, or make it mean something else."""

import warnings

import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils.data import (
    DataLoader,
    Dataset,
    RandomSampler,
    SequentialSampler,
    Subset,
    SubsetRandomSampler,
    TensorDataset,
)

from bounds import InputError
from empirical import certify, certify_held_out, pick_to_learn

X = torch.randn(100, 3, generator=torch.Generator().manual_seed(0))
Y = (X[:, 0] > 0).long()


def linear():
    return nn.Linear(3, 1, bias=False)


def perfect():
    model = linear()
    model.weight.data = torch.tensor([[1.0, 0.0, 0.0]])
    return model


def solve(model, inputs, targets):
    next(model.parameters()).data = (torch.linalg.pinv(inputs) @ (2.0 * targets - 1))[None]


def with_replay(x, y):
    def train(model, inputs, targets):
        solve(model, torch.cat([inputs, torch.as_tensor(x).float()]), torch.cat([targets, y]))

    return train


@pytest.mark.parametrize(
    ("data", "train", "count"),
    [
        ((X, Y), with_replay(X.flip(0), Y.flip(0)), 100),
        ((X, Y), with_replay(X[:20].double().numpy(), Y[:20].clone()), 20),
        (Subset(TensorDataset(X, Y), range(80)), with_replay(X, Y), 80),
    ],
)
def test_training_that_holds_copies_of_the_examples_is_refused(data, train, count):
    with pytest.raises(InputError, match=f"train holds {count} inputs of the data set"):
        pick_to_learn(linear, data, train=train)


def test_training_may_hold_other_examples():
    other = torch.randn(100, 3, generator=torch.Generator().manual_seed(1))
    assert pick_to_learn(linear, (X, Y), train=with_replay(other, (other[:, 0] > 0).long())).bound < 0.5


def test_training_that_ignores_the_picks_is_refused(tmp_path):
    torch.save((X, Y), tmp_path / "data.pt")

    def train(model, inputs, targets):
        solve(model, *torch.load(tmp_path / "data.pt"))

    with pytest.raises(InputError, match="train never reads its inputs and targets"):
        pick_to_learn(linear, (X, Y), train=train)


def test_a_loader_over_part_of_a_dataset_counts_only_that_part():
    dataset = TensorDataset(X, torch.cat([Y[:70], 1 - Y[70:]]))
    certificate = certify_held_out(
        perfect(), DataLoader(dataset, sampler=SubsetRandomSampler(range(70, 100)))
    )
    assert (certificate.n, certificate.held_out_loss) == (30, 1)
    for sampler in (SequentialSampler(range(30)), RandomSampler(dataset, num_samples=30)):
        with pytest.raises(InputError, match="repeat or skip"):
            certify_held_out(perfect(), DataLoader(dataset, sampler=sampler))


class Jittered(Dataset):
    def __len__(self):
        return len(Y)

    def __getitem__(self, index):
        return X[index] + 0.01 * torch.randn(3), Y[index]


@pytest.mark.parametrize(
    "call",
    [
        certify_held_out,
        lambda model, data: certify(model, data, "zero-one", evaluations=1),
        lambda model, data: pick_to_learn(lambda: nn.Sequential(linear(), *model[1:]), data, rounds=1),
    ],
)
def test_augmentation_probabilities_and_one_hot_targets_are_refused(call):
    plain = nn.Sequential(perfect())
    for model, data, sign in [
        (plain, DataLoader(Jittered(), 8), "new values at each reading"),
        (nn.Sequential(perfect(), nn.Sigmoid()), (X, Y), "probabilities, not logits"),
        (plain, (X.view(50, 2, 3), nn.functional.one_hot(Y[:50])), "look one-hot"),
    ]:
        with pytest.raises(InputError, match=sign):
            call(model, data)


def test_plain_data_get_no_warning_in_any_form():
    frames = pd.DataFrame(X.double().numpy()), pd.Series(Y.numpy())
    with warnings.catch_warnings(action="error"):
        for data in (frames, DataLoader(Subset(TensorDataset(X, Y), range(100)), shuffle=True)):
            assert certify_held_out(perfect(), data).bound == pytest.approx(1 - 0.05 ** (1 / 100))


def test_inputs_that_do_not_fit_the_model_are_described():
    with pytest.raises(InputError, match=r"fails on a batch of torch.float64 of shape \(2, 3\)"):
        certify_held_out(perfect(), (X.double(), Y))


def test_infinite_targets_give_a_vacuous_certificate():
    certificate = certify_held_out(perfect(), (X, X[:, 0] / 0), "clipped-squared", b=2)
    assert certificate.vacuous and certificate.trivial == 2


class Padded(nn.Module):
    def __init__(self, pools, **options):
        super().__init__()
        layer = nn.TransformerEncoderLayer(4, 2, 4, 0.0, batch_first=True)
        self.embedding, self.encoder = nn.Embedding(9, 4), nn.TransformerEncoder(layer, 1, **options)
        self.pools = pools

    def forward(self, ids):
        states = self.encoder(self.embedding(ids), src_key_padding_mask=ids == 0)
        return states.mean(1) if self.pools else states


def test_an_encoder_that_changes_under_no_grad_is_refused_or_returned_as_measured():
    torch.manual_seed(0)
    ids, pooling = torch.randint(1, 9, (300, 6)), Padded(pools=True).eval()
    ids[217, 2:] = 0
    data = ids, pooling(ids).argmax(1)
    with pytest.raises(InputError, match="enable_nested_tensor=False"):
        certify_held_out(pooling, data)
    assert certify_held_out(Padded(pools=True, enable_nested_tensor=False), data).n > 290
    assert certify_held_out(Padded(pools=False), (ids, (ids % 4).where(ids > 0, -100))).n > 290
    returned = pick_to_learn(lambda: Padded(pools=True), data, rounds=1, pretrained=True).model
    with_gradients = returned(ids)
    with torch.no_grad():
        assert torch.allclose(returned(ids), with_gradients, atol=1e-5)


def test_a_returned_model_keeps_a_layers_override_under_no_grad():
    class Amplified(nn.TransformerEncoderLayer):
        def _ff_block(self, x):
            return 50 * super()._ff_block(x)

    model, x = Amplified(4, 2, 4, 0.0, batch_first=True), torch.randn(20, 3, 4)
    returned, trained = certify_held_out(model, (x, torch.zeros(20, 3).long())).model, model(x)
    with torch.no_grad():
        assert torch.allclose(returned(x), trained, atol=1e-4)
