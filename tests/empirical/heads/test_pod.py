import numpy as np
import pytest
import torch
from torch.utils.checkpoint import checkpoint

from bounds import InputError
from empirical.heads.pod import weighted_pod
from empirical.inputs.reading import read_inputs
from tests.empirical.heads.models import (
    SAME_AS_FUSED,
    WIDTH,
    Tagger,
    fused,
    fused_groups,
    nano,
    padded,
    rotary_repeated,
)


def spectra(model, data, **options):
    return np.array(weighted_pod(model, read_inputs(data, model), **options).spectra)


@pytest.mark.parametrize("part", ["keys", "values"])
def test_the_way_of_writing_attention_does_not_matter(part):
    expected = spectra(Tagger(fused), padded(10), part=part)
    for way in SAME_AS_FUSED[1:]:
        np.testing.assert_allclose(
            spectra(Tagger(way), padded(10), part=part), expected, rtol=2e-3, atol=1e-8
        )


def test_what_lies_under_the_padding_does_not_matter():
    (x, padding), labels = padded(20)
    noisy = x + 30 * padding[..., None] * torch.randn(WIDTH)
    model = Tagger(rotary_repeated)
    np.testing.assert_allclose(
        spectra(model, ((noisy, padding), labels)), spectra(model, ((x, padding), labels)), rtol=1e-4
    )


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize(("way", "sharing"), [(nano, 1), (fused_groups, 2)])
def test_the_spectrum_is_that_of_the_exact_fisher_information(way, sharing, regression):
    (x, padding), labels = padded(2)
    kept = []
    model = Tagger(lambda q, *rest: way(kept.append(q) or q, *rest), layers=1)
    outputs = model(x, padding)[~padding]
    [queries] = kept
    weights = torch.ones_like(outputs) if regression else outputs.softmax(1).detach()
    losses = outputs if regression else outputs.log_softmax(1)
    fisher = 0
    for weight, loss in zip(weights.flatten(), losses.flatten(), strict=True):
        [u] = torch.autograd.grad(loss, queries, retain_graph=True)
        fisher += weight * torch.einsum("bhti,bhtj->hij", u, u) / weights.sum()
    rows = queries.detach().transpose(0, 1)[:, ~padding]
    moment = (rows.mT @ rows / rows.shape[1]).unflatten(0, (-1, sharing)).mean(1)
    squares = torch.linalg.eigvals(moment @ fisher.unflatten(0, (-1, sharing)).sum(1)).real.sort().values

    model = Tagger(way, layers=1)
    examples = read_inputs(((x, padding), labels), model)[torch.arange(1500) % 2]
    pod = weighted_pod(model, examples, regression=regression)
    np.testing.assert_allclose(pod.spectra[0] ** 2, squares.flip(1), rtol=0.12)
    assert pod.extra_loss(2) == pytest.approx(
        float(squares[:, :-2].sum()) / (1 if regression else 2), rel=0.05
    )


class Wrapped(Tagger):
    def __init__(self, run_first):
        super().__init__()
        self.run_first = run_first

    def forward(self, x, padding):
        x = x + self.run_first(self.layers[0], x, padding)
        return self.head(x + self.layers[1](x, padding))


def test_a_checkpoint_changes_nothing_and_heads_without_a_gradient_are_refused():
    checkpointed = Wrapped(lambda *call: checkpoint(*call, use_reentrant=False))
    np.testing.assert_allclose(spectra(checkpointed, padded(10)), spectra(Tagger(), padded(10)), rtol=1e-4)
    with pytest.raises(InputError, match=r"no gradient reaches layers\.0"):
        spectra(Wrapped(lambda layer, *inputs: layer(*inputs).detach()), padded(10))
