"""Least squares under bounds on spectral norm and rank, by projected Levenberg-Marquardt steps.

The risk bounds need a training loss no higher than the teacher's, to within a fraction of σ²/n. First-order
methods stop far short of that at large n. Here each step minimises the damped Gauss-Newton model of the loss
over the class itself, and every accepted iterate is a member of the class.
"""

import math

import torch
from torch import Tensor
from torch.func import functional_call, grad_and_value, vmap
from torch.nn import functional
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from empirical.experiments.risk.model import ConstrainedTransformer
from empirical.experiments.risk.transformer_class import TransformerClass

_CHUNK = 4096  # sequences per Jacobian, so that memory does not grow with n
_FIRST_ROUND = 1024  # sequences on which the random starts first compete
_ATTEMPTS = 5
_NEWTON_STEPS = 4
_DAMPING_RANGE = (1e-9, 1e3)


class _Feasible:
    """The projection of a flat weight vector on the class, and its derivative.

    Matrices are padded with zero rows to (d, d), so that one batched SVD serves them all.
    """

    def __init__(self, model: ConstrainedTransformer) -> None:
        constraints = model.constraints()
        d, like = model.spec.d, model.w
        self.used = like.new_zeros(len(constraints), d, d, dtype=torch.bool)
        self.ceilings = like.new_zeros(len(constraints), d)
        for index, (weight, matrix) in enumerate(constraints):
            self.used[index, : len(weight)] = True
            self.ceilings[index, : int(matrix.rank or len(weight))] = float(matrix.norm)

    def _decompose(self, weights: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        padded = weights.new_zeros(self.used.shape).masked_scatter(self.used, weights)
        left, values, right = torch.linalg.svd(padded)
        return left, values, right, values.minimum(self.ceilings)

    def project(self, weights: Tensor) -> Tensor:
        left, _, right, kept = self._decompose(weights)
        return ((left * kept[:, None]) @ right)[self.used]

    def linearise(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The projection and its Jacobian.

        In the singular bases, a map that sends singular values s to k scales the symmetric part of a change
        by (k_i − k_j)/(s_i − s_j), and the antisymmetric part by (k_i + k_j)/(s_i + s_j).
        """
        left, values, right, kept = self._decompose(weights)
        slope = (values < self.ceilings).to(values.dtype)[:, :, None]

        def quotient(sign: int) -> Tensor:
            below = values[:, :, None] + sign * values[:, None]
            return torch.where(below.abs() > 1e-12, (kept[:, :, None] + sign * kept[:, None]) / below, slope)

        symmetric, antisymmetric = quotient(-1)[..., None], quotient(1)[..., None]
        basis = torch.einsum("mai,mjb->mijab", left, right).flatten(3)
        image = (
            (symmetric + antisymmetric) * basis + (symmetric - antisymmetric) * basis.transpose(1, 2)
        ) / 2
        jacobian = torch.block_diag(*(basis.flatten(1, 2).mT @ image.flatten(1, 2)))
        used = self.used.flatten()
        return ((left * kept[:, None]) @ right)[self.used], jacobian[used][:, used]


def _model_minimum(feasible: _Feasible, start: Tensor, gradient: Tensor, hessian: Tensor) -> Tensor:
    """Minimise a quadratic over the class, by Newton's method on the fixed point of projected descent."""
    identity = torch.eye(len(start), dtype=start.dtype, device=start.device)
    rate = 1 / torch.linalg.matrix_norm(hessian)
    point = start
    for _ in range(_NEWTON_STEPS):
        projected, jacobian = feasible.linearise(point - rate * (gradient + hessian @ (point - start)))
        step = torch.linalg.lstsq(
            identity - jacobian @ (identity - rate * hessian), projected - point, driver="gels"
        )
        point = point + step.solution
    return feasible.project(point)


def predictions_and_jacobian(model: ConstrainedTransformer, tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Each sequence's prediction, and its gradient in the weights as a row."""

    def predict(weights: dict[str, Tensor], sequence: Tensor) -> Tensor:
        return functional_call(model, weights, (sequence[None],))[0]

    weights = {name: weight.detach() for name, weight in model.named_parameters()}
    gradients, predictions = vmap(grad_and_value(predict), (None, 0))(weights, tokens)
    return predictions, torch.cat([part.flatten(1) for part in gradients.values()], 1)


def _gauss_newton(
    model: ConstrainedTransformer, tokens: Tensor, labels: Tensor
) -> tuple[float, Tensor, Tensor]:
    """The mean squared loss, and the gradient and Gauss-Newton Hessian of half of it."""
    count = sum(weight.numel() for weight in model.parameters())
    moments = labels.new_zeros(count + 1, count + 1)
    for some_tokens, some_labels in zip(tokens.split(_CHUNK), labels.split(_CHUNK), strict=True):
        predictions, jacobian = predictions_and_jacobian(model, some_tokens)
        joined = torch.cat([jacobian, (predictions - some_labels)[:, None]], dim=1)
        moments += joined.T @ joined / len(labels)
    return float(moments[-1, -1]), moments[:-1, -1], moments[:-1, :-1]


@torch.no_grad()
def minimise(
    model: ConstrainedTransformer,
    tokens: Tensor,
    labels: Tensor,
    *,
    tolerance: float = 0.01,
    steps: int = 100,
) -> float:
    """Lower the model's mean squared loss in place, to a local minimum, and return that loss.

    It stops after three steps that each gain less than ``tolerance`` times loss/n, which is one
    parameter's worth of overfitting.
    """
    feasible = _Feasible(model)
    weights = feasible.project(parameters_to_vector(model.parameters()))
    vector_to_parameters(weights, model.parameters())
    loss, gradient, hessian = _gauss_newton(model, tokens, labels)
    identity = torch.eye(len(weights), dtype=weights.dtype, device=weights.device)
    damping, small_gains = 1e-3, 0
    for _ in range(steps):
        trial = _model_minimum(feasible, weights, gradient, hessian + damping * identity)
        vector_to_parameters(trial, model.parameters())
        at_trial = _gauss_newton(model, tokens, labels)
        gain = loss - at_trial[0]
        if gain > 0:
            weights, (loss, gradient, hessian) = trial, at_trial
            damping = max(damping / 3, _DAMPING_RANGE[0])
            small_gains = small_gains + 1 if gain < tolerance * loss / len(labels) else 0
        else:
            damping *= 4
        if small_gains == 3 or damping > _DAMPING_RANGE[1]:
            break
    vector_to_parameters(weights, model.parameters())
    return loss


def _compete(
    models: list[ConstrainedTransformer], tokens: Tensor, labels: Tensor, sigma: float, tolerance: float
) -> tuple[ConstrainedTransformer, bool]:
    """The winner, and whether the noise explains its loss. The contest ends at the first round where not.

    The loss has poor local minima, which show already on part of the sample. So each round has four times the
    data of the one before, and the better half of the models goes on.
    """
    size = min(_FIRST_ROUND, len(labels))
    while True:
        last_round = size == len(labels)
        allowed = tolerance if last_round else 10 * tolerance
        losses = [minimise(model, tokens[:size], labels[:size], tolerance=allowed) for model in models]
        models = [models[index] for index in sorted(range(len(models)), key=losses.__getitem__)]
        # The teacher's own loss has mean σ² and standard deviation σ²·√(2/size).
        explained = min(losses) <= sigma**2 * (1 + 2 * math.sqrt(2 / size))
        if last_round or not explained:
            return models[0], explained
        models, size = models[: (len(models) + 1) // 2], min(4 * size, len(labels))


@torch.no_grad()
def least_squares(
    spec: TransformerClass,
    tokens: Tensor,
    labels: Tensor,
    generator: torch.Generator,
    *,
    starts: int = 6,
    sigma: float = math.inf,
    tolerance: float = 0.01,
) -> ConstrainedTransformer:
    """The best member of the class that several random starts find. It never sees the teacher.

    Given the noise level ``sigma``, it tries fresh starts a few times while the loss is too high for it.
    ``tolerance`` is that of `minimise` on the whole sample. On parts of it, ten times as much is allowed.
    """
    stuck = []
    for _ in range(_ATTEMPTS):
        models = [ConstrainedTransformer(spec, generator, scale=0.5).to(tokens.device) for _ in range(starts)]
        winner, explained = _compete(models, tokens, labels, sigma, tolerance)
        if explained:
            return winner
        stuck.append(winner)
    best = min(stuck, key=lambda model: float(functional.mse_loss(model(tokens), labels)))
    minimise(best, tokens, labels, tolerance=tolerance)
    return best
