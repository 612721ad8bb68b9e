"""A copy is independent of the original however its layers are reached, or else the model is refused."""

import copy
import functools
import threading
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import empirical
from bounds import InputError
from empirical.inputs.models import evaluation_copy, predictions_in


class Indirect(nn.Module):
    def __init__(self, route, features=3):
        super().__init__()
        self.body = nn.Linear(features, 2)
        self.route = route(self)

    def forward(self, x):
        return self.route(x)


def in_a_list(model):
    layers, lock = [model.body], threading.Lock()
    return lambda x: lock and layers[0](x)


def nested(model):
    inner = lambda x: model.body(x)  # noqa: E731
    return functools.partial(lambda function, x: function(x), lambda x: inner(x))


ROUTES = {
    "self": lambda model: lambda x: model.body(x),
    "default": lambda model: lambda x, body=model.body: body(x),
    "list beside a lock": in_a_list,
    "nested": nested,
    "decorated": lambda model: torch.enable_grad()(model.body.forward),
    "global": lambda model: eval("lambda x: net.body(x)", {"net": model}),
}


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
@pytest.mark.parametrize("precision", [None, torch.float64])
def test_a_copy_runs_its_own_weights(route, precision):
    model, x = Indirect(route), torch.randn(4, 3)
    before, duplicate = model(x), evaluation_copy(model, precision)
    nn.init.zeros_(duplicate.body.weight), nn.init.ones_(duplicate.body.bias)
    assert torch.equal(duplicate(x.to(precision)), torch.ones(4, 2, dtype=precision))
    assert torch.equal(model(x), before)


def fitted_to_coin_flips(model):
    x, y = torch.randn(100, 200), torch.randint(2, (100,))
    with torch.no_grad():
        model.body.weight[:] = (torch.linalg.pinv(x) @ torch.eye(2)[y]).T * 10
    assert (model(x).argmax(1) == y).all()
    return x, y


def test_a_closure_gets_no_false_certificate():
    torch.manual_seed(0)
    model = Indirect(ROUTES["self"], 200)
    start = copy.deepcopy(model)  # its lambda still holds the model, which is trained next
    data = fitted_to_coin_flips(model)
    assert empirical.certify(model, data, "zero-one", evaluations=20, progress=False).bound >= 0.5
    with pytest.raises(InputError, match="of start reaches"):
        empirical.certify(model, data, "zero-one", start=start, progress=False)


def test_a_layer_that_no_copy_can_follow_is_refused():
    body = nn.Linear(3, 2)

    class Local(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = body

        def forward(self, x):
            return body(x)

    with pytest.raises(InputError, match=r"still uses the original's 'body\.weight'"):
        empirical.certify_held_out(Local(), (torch.randn(9, 3), torch.zeros(9).long()), progress=False)


def test_outputs_are_found_in_their_usual_wrappings():
    logits = torch.ones(2, 3)
    for outputs in (logits, (logits, None), SimpleNamespace(logits=logits), {"logits": logits}):
        assert predictions_in(outputs) is logits
    with pytest.raises(InputError, match="returns list"):
        predictions_in([logits])
