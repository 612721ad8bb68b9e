"""
From a new attention to its theorem
===================================

Write a layer's constants, let a search try to beat them, and get a theorem, a table and an experiment.
"""

# %%
# The layer averages the tokens with weights ``relu(logit)²``. On tokens of radius r a logit is at most
# ``S = B_QK·r²``, so a weight is at most S², and its slope at most 2S. Here is a first attempt at the block.
import tempfile
from dataclasses import dataclass

import matplotlib.pyplot as plt
import torch

import bounds
import empirical
from bounds.covering import Block, Effect, Matrix, Piece
from bounds.symbols import d, n, q, sigma


def squared_relu(x, Q, V):
    return (x @ Q.T @ x.mT).relu() ** 2 @ x @ V.T / x.shape[-2]


@dataclass
class SquaredRelu(Block):
    logit_moves: int  # a logit moves by this many times B_QK·r when every token moves by 1

    def act(self, radius, define):
        Q, V = (Matrix(rows=d, columns=d, norm=1, name=name) for name in "QV")
        S = Q.norm * radius**2
        pieces = (
            Piece(matrix=Q, radius=radius, gain=V.norm * 2 * S * radius**2),
            Piece(matrix=V, radius=S**2 * radius, gain=1),
        )
        lipschitz = V.norm * (S**2 + self.logit_moves * 2 * S**2)
        return Effect(radius=V.norm * S**2 * radius, lipschitz=lipschitz, mixes=True, pieces=pieces)


print(empirical.check_block(SquaredRelu(logit_moves=1), squared_relu, d=3))

# %%
# The search beats the Lipschitz constant: a logit moves with its query *and* with its key. Once that is
# mended, every constant is reached and none is passed.
block = SquaredRelu(logit_moves=2)
print(empirical.check_block(block, squared_relu, d=3))


# %%
# The theorem follows from the block. It says that it rests on our claims, which the search does not prove.
def theorem(attention):
    net = bounds.Architecture([attention, bounds.Linear(d, 1, norm=1), bounds.Projection(1)], B_x=1)
    return bounds.excess_risk(net.entropy("ball"), D=2, train_excess=0)


ours = theorem(block)
print(ours(n=1e6, d=4, sigma=0.1))

# %%
# The usual rivals need no derivation. Weights that are not scaled by the number of keys pay its logarithm.
kinds = {
    "softmax": {},
    "sigmoid": {"kind": "sigmoid"},
    "sigmoid, no bias": {"kind": "sigmoid", "logit_bias": 0},
    "linear, window q": {"kind": "linear", "keys": q, "weight_scale": 1},
}
rivals = {name: theorem(bounds.Attention(d=d, B_QK=1, B_V=1, **kind)) for name, kind in kinds.items()}
setting = {"n": 1e6, "d": 4, "N": 1024, "q": 32, "sigma": 0.1}
table = bounds.compare({"squared ReLU": ours, **rivals}, order=("n", "d", "N", "q"), logs=True, **setting)
print(table.to_markdown())  # or to_latex()


# %%
# An experiment is a function of its settings and a seed. This one knows Q, and fits the readout by least
# squares. ``sweep`` stores each run, so with a lasting folder a second call does only what is missing.
# Change ``version`` whenever you change the function.
def train_once(n, d, sigma, seed):
    torch.manual_seed(seed * 100_000 + n)
    tokens = torch.nn.functional.normalize(torch.randn(n + 4000, 4, d), dim=-1)
    train, test = squared_relu(tokens, torch.eye(d), torch.eye(d))[:, 0].split([n, 4000])
    truth = torch.full((d, 1), 0.5 / d**0.5)
    estimates = torch.linalg.lstsq(train, train @ truth + sigma * torch.randn(n, 20)).solution
    risk = (test @ (estimates - truth)).square().mean()
    return {"excess_risk": risk.item(), "norm": estimates.norm(dim=0).max().item()}


grid = {"n": [2**k for k in range(7, 15)], "d": 4, "sigma": 0.1}
with tempfile.TemporaryDirectory() as folder:
    runs = empirical.sweep(train_once, grid=grid, seeds=5, out=folder, version="1", jobs=1, progress=False)
print(f"The largest readout has norm {runs['norm'].max():.2f}, and the theorem allows 1.")

# %%
# Any formula becomes a ``Bound``, with labels that say what kind of statement it is. One call draws the runs,
# a fit and both formulas. Nothing is shifted to make them meet.
classical = bounds.Bound("least_squares", sigma**2 * d / n, quantity="excess risk", side="approximate")
theory = {"the theorem": ours.given(d=4, sigma=0.1), "σ²d/n": classical.given(d=4, sigma=0.1)}
fit = empirical.fit(runs, x="n", y="excess_risk", form="power")
figure, ax = plt.subplots(figsize=(5.5, 4), layout="constrained")
empirical.overlay(runs, x="n", y="excess_risk", theory=theory, fit=fit, ax=ax)
plt.show()

# %%
# What to conclude
# ----------------
# The theorem has nearly the measured slope, and lies far above the points. It covers every Q, V and
# distribution of tokens, while this learner fits only d numbers, at the classical cost of σ²d/n.
