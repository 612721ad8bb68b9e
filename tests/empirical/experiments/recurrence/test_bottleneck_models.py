import pytest
import torch
from torch import nn

from empirical.experiments.recurrence.bottleneck_models import Bottleneck, DiagonalSSM, TanhRNN, all_strings
from empirical.training.streams import stream

STRINGS = all_strings(6)


def test_all_strings_are_there_once():
    assert STRINGS.unique(dim=0).shape == (64, 6)
    assert STRINGS.unique().tolist() == [-1, 1]


def test_the_rnn_is_torchs():
    ours, theirs = TanhRNN([stream(0)], 7), nn.RNN(1, 7, batch_first=True)
    theirs.weight_ih_l0.data, theirs.weight_hh_l0.data = ours.write[0].T, ours.transition.weight[0]
    theirs.bias_ih_l0.data, theirs.bias_hh_l0.data = ours.transition.bias[0], torch.zeros(7)
    torch.testing.assert_close(ours(STRINGS), theirs(STRINGS[..., None])[1])


def test_the_state_space_model_is_a_diagonal_recurrence():
    model = DiagonalSSM([stream(0)], 8)
    modes = torch.polar((-model.log_decay.exp()).exp(), model.frequency)
    state = torch.zeros(64, 4)
    for bit in STRINGS.T:
        state = modes * state + bit[:, None] / 6**0.5
    torch.testing.assert_close(model(STRINGS)[0], torch.cat([state.real, state.imag], dim=-1))


@pytest.mark.parametrize("reader", ["rnn", "ssm"])
def test_nothing_leaks_around_the_bottleneck(reader):
    bits = [0, 1, 3]
    model = Bottleneck(
        [stream(b) for b in bits], reader=reader, N=6, state_bits=bits, width=7, decoder_width=8
    )
    for b, state, logits in zip(bits, model.state(STRINGS), model(STRINGS), strict=True):
        assert (state[:, :b].abs() == 1).all()
        assert (state[:, b:] == 0).all()
        assert len((logits > 0).unique(dim=0)) <= 2**b
