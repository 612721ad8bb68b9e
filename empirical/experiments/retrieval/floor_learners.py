"""Learners that the qSTR lower bounds cover: a Transformer with few heads, and an FFN with weight decay."""

from collections.abc import Callable, Sequence

import torch
from torch import Generator, Tensor, nn
from torch.nn.utils.parametrize import register_parametrization

from empirical.experiments.retrieval.attention_models import TheoryTransformer
from empirical.experiments.retrieval.construction import aimed_heads
from empirical.experiments.retrieval.task import HalfEmptyQSTR, Prompts
from empirical.training.loop import Adam, cosine, train
from empirical.training.stacked import normal

AIMED_LOGIT = 6.0
MOMENTUM = 0.97

# Step sizes relative to the learning rate. Code entries far outnumber data entries and hardly vary, so at
# one common rate they switch the ReLU units off before the data are learnt.
ATTENTION_RATE, DATA_RATE, CODE_RATE = 0.2, 5.0, 0.05


def train_heads(
    task: HalfEmptyQSTR,
    *,
    H: int,
    coupled: bool,
    aimed: bool,
    width: int,
    steps: int,
    batch: int,
    learning_rate: float,
    progress: Callable[[float], None] | None = None,
) -> TheoryTransformer:
    """Train every weight. Unless ``coupled``, no logit mixes data with position codes.

    The start is random. If ``aimed``, head h also starts leaning towards target h.
    """
    model = TheoryTransformer(task.streams("weights", H), token_size=task.token_size, H=H, width=width)
    start = normal(task.streams("start", H), *model.attention.shape[1:], std=1 / (task.q + 1))
    if aimed:
        start = start / 10 + aimed_heads(task, H=H, logit_scale=AIMED_LOGIT)
    is_data = torch.arange(task.token_size) < task.d
    allowed = (is_data[:, None] == is_data) | coupled
    model.attention.data = start / ATTENTION_RATE
    model.readout.weight.data.zero_()
    # Units with a large bias stay active and fit the label's offset. Without them only its positive part is.
    model.hidden.get_parameter("bias").data[:, ::8] = 4
    register_parametrization(model, "attention", _Times(allowed * ATTENTION_RATE))
    register_parametrization(
        model.hidden, "weight", _Times(torch.where(is_data, DATA_RATE, CODE_RATE).repeat(H))
    )
    model.to(task.device)
    streams = task.streams("train")

    def loss(step: int) -> Tensor:
        # Positions of one kind share their label, so each step scores just one of either kind, in turn.
        full, empty = step % task.first_empty, task.first_empty + step % (task.N - task.first_empty)
        queries = torch.tensor([full, empty], device=task.device)
        prompts = task.sample(batch, streams)
        return (model(prompts.tokens, queries) - prompts.labels[:, :, queries]).square().mean((1, 2))

    adam = Adam(learning_rate, betas=(0.9, 0.99), schedule=cosine(warm_up=steps // 20))
    train(model, loss, steps=steps, adam=adam, progress=progress)
    return model


class _Times(nn.Module):
    """Multiplies weights by fixed factors. Under Adam that scales each entry's start and its step size."""

    def __init__(self, factors: Tensor) -> None:
        super().__init__()
        self.factors = nn.Buffer(factors)

    def forward(self, weights: Tensor) -> Tensor:
        return weights * self.factors


class IndexedReadout(nn.Module):
    """⟨r_t, Wx⟩: a linear layer on all N·d inputs, read by a vector that the target t selects.

    W starts at zero, so gradient steps keep its rows in the span of the training inputs. Any stationary
    point under weight decay has that property, and it is all that the floor's proof uses.
    """

    def __init__(self, generators: Sequence[Generator], *, N: int, d: int, width: int) -> None:
        super().__init__()
        self.d = d
        self.first = nn.Parameter(torch.zeros(len(generators), width, N * d))
        self.readouts = nn.Parameter(normal(generators, N, width, std=width**-0.5))

    def forward(self, prompts: Prompts) -> Tensor:
        inputs = prompts.tokens[..., : self.d].flatten(2)
        return (inputs @ (self.readouts @ self.first).mT).gather(2, prompts.targets.squeeze(-1))


def descend(model: IndexedReadout, prompts: Prompts, *, weight_decay: float, steps: int) -> list[float]:
    """Full-batch descent with momentum on the mean squared error plus ``weight_decay``·‖weights‖²/2.

    Returns the norm of each member's last gradient. The shared trainer is not used: Adam rescales each
    entry, which takes W out of the inputs' span.
    """
    weights = list(model.parameters())
    velocities = [torch.zeros_like(tensor) for tensor in weights]
    # The curvature grows as the squared length of an input over the number of them.
    step_size = min(0.1, prompts.labels.shape[1] / model.first.shape[-1] / 4)
    for _ in range(steps):
        loss = (model(prompts) - prompts.labels).square().mean((1, 2)).sum()
        gradients = torch.autograd.grad(loss, weights)
        with torch.no_grad():
            for tensor, velocity, gradient in zip(weights, velocities, gradients, strict=True):
                velocity.mul_(MOMENTUM).add_(gradient.add_(tensor, alpha=weight_decay))
                tensor.sub_(velocity, alpha=step_size)
    return torch.cat([gradient.flatten(1) for gradient in gradients], 1).norm(dim=1).tolist()
