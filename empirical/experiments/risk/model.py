"""A torch model that is exactly a member of a `TransformerClass`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from bounds.covering import Matrix
from empirical.experiments.risk.transformer_class import TransformerClass


def attend(tokens: Tensor, queries: Tensor, Q: Tensor, V: Tensor) -> Tensor:
    """One head, ``V Σ_t softmax_t(x_tᵀ Q x_i) x_t``, for tokens (n, N, d) and queries (n, positions, d)."""
    weights = (queries @ Q.T @ tokens.mT).softmax(-1)
    return weights @ tokens @ V.T


def onto_ball(tokens: Tensor, radius: float = 1.0) -> Tensor:
    """The nearest point of the ball to each token."""
    return tokens * (radius / tokens.norm(dim=-1, keepdim=True).clamp(min=radius))


def nearest_member(weight: Tensor, matrix: Matrix) -> Tensor:
    """The nearest matrix, in Frobenius norm, that meets the bounds on spectral norm and rank."""
    left, values, right = torch.linalg.svd(weight, full_matrices=False)
    kept = slice(None if matrix.rank is None else int(matrix.rank))
    return (left[:, kept] * values[kept].clamp(max=float(matrix.norm))) @ right[kept]


class _Layer(nn.Module):
    def __init__(self, spec: TransformerClass, draw: Callable[[str], nn.Parameter]) -> None:
        super().__init__()
        self.project = spec.project
        self.activation = getattr(functional, spec.activation)
        self.Q = nn.ParameterList(draw("Q") for _ in range(spec.H))
        self.V = nn.ParameterList(draw("V") for _ in range(spec.H))
        self.C = None if spec.B_C is None else draw("C")

    def forward(self, tokens: Tensor, queries: Tensor) -> Tensor:
        heads = [attend(tokens, queries, Q, V) for Q, V in zip(self.Q, self.V, strict=True)]
        hidden = sum(heads[1:], heads[0])
        hidden = self.activation(onto_ball(hidden) if self.project else hidden)
        if self.C is not None:
            hidden = hidden @ self.C.T
        return onto_ball(hidden) if self.project else hidden


class ConstrainedTransformer(nn.Module):
    """A random member of the class, in float64. It maps tokens (n, N, d) to predictions (n,).

    Each matrix is Gaussian, cut to its rank, and scaled to ``scale`` times its bound on the spectral norm.
    """

    def __init__(self, spec: TransformerClass, generator: torch.Generator, *, scale: float = 1.0) -> None:
        super().__init__()
        self.spec = spec

        def draw(role: str) -> nn.Parameter:
            matrix = spec.matrix(role)
            shape = int(matrix.rows), int(matrix.columns)
            weight = torch.randn(shape, generator=generator, dtype=torch.float64)
            weight *= scale * float(matrix.norm) / torch.linalg.matrix_norm(weight, 2)
            return nn.Parameter(nearest_member(weight, matrix))

        self.layers = nn.ModuleList(_Layer(spec, draw) for _ in range(spec.L))
        self.w = draw("w")

    def forward(self, tokens: Tensor) -> Tensor:
        for layer in self.layers[:-1]:
            tokens = layer(tokens, tokens)
        last = self.layers[-1](tokens, tokens[:, -1:])
        return (last @ self.w.T).flatten().clamp(-self.spec.clip, self.spec.clip)

    def constraints(self) -> list[tuple[nn.Parameter, Matrix]]:
        """Each weight matrix with the class that it must stay in."""
        return [
            (weight, self.spec.matrix("w" if name == "w" else name.split(".")[2]))
            for name, weight in self.named_parameters()
        ]

    @torch.no_grad()
    def project(self) -> None:
        """Move every matrix to the nearest member of its class."""
        for weight, matrix in self.constraints():
            weight.copy_(nearest_member(weight, matrix))

    def audit_layout(self, member: int) -> dict[str, Any]:
        """The Q_h, one above another, meet raw keys. The V_h, side by side, act on the heads' averages."""
        spec, stored = self.spec, self.state_dict()
        state = {"w": stored["w"]}
        for layer in (f"layers.{index}" for index in range(spec.L)):
            for role, axis in ("Q", 0), ("V", 1):
                state[f"{layer}.{role}"] = torch.cat(
                    [stored[f"{layer}.{role}.{h}"] for h in range(spec.H)], axis
                )
            if spec.B_C is not None:
                state[f"{layer}.C"] = stored[f"{layer}.C"]
        projection: list[dict] = [{"step": "projection", "radius": 1}] * spec.project
        steps: list[dict] = [
            {"step": "attention", "q": "Q", "o": "V"},
            *projection,
            {"step": "activation", "name": spec.activation},
            *[{"step": "linear", "tensor": "C"}] * (spec.B_C is not None),
            *projection,
        ]
        final: list[dict] = [
            {"step": "linear", "tensor": "w", "role": "output"},
            {"step": "projection", "radius": spec.clip},
        ]
        return {"tensors": state, "H": spec.H, "logit_scale": 1.0, "layer": steps, "final": final}

    def audit_forward(self, batch: Tensor, member: int) -> Tensor:
        return self(batch)[:, None, None]
