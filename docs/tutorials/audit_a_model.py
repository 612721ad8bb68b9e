"""
Audit a trained model
=====================

How much of each head does a trained Transformer use, and what do the bounds say about it?
We train a small classifier on a task whose answer we know, and audit it.
"""

# %%
# The label depends on attention with a kernel of rank 2: two of a token's 8 coordinates decide where the
# first token looks. The model's one head has 16 dimensions.
import copy

import matplotlib.pyplot as plt
import torch
from torch import nn

import empirical

torch.manual_seed(0)
x = torch.randn(4000, 6, 8)
looks_at = (1.5 * x[:, :1, :2] @ x[..., 2:4].mT).softmax(-1)
y = (looks_at @ x[..., 4:5] > 0).flatten().long()


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Linear(8, 16), nn.Linear(16, 2)
        self.layer = nn.TransformerEncoderLayer(16, 1, 16, dropout=0, norm_first=True, batch_first=True)

    def forward(self, tokens):
        return self.head(self.layer(self.embed(tokens))[:, 0])


def train(model, weights, x, y, steps):
    optimiser = torch.optim.AdamW(weights, lr=0.01, weight_decay=0.1)
    for rows in torch.randint(len(x), (steps, 64)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
        optimiser.step()


model = Classifier()
train(model, model.parameters(), x[:2000], y[:2000], steps=600)

# %%
# ``audit`` records the module, rebuilds its forward pass from the matrices that it found, and checks that
# against the real one. ``data`` gives the margin bound, and on ``inputs`` the head is cut to each dimension.
found = empirical.audit(model, data=(x[:2000], y[:2000]), inputs=x[:200])
print(found)

# %%
# The numerical rank of the weights says little. Cutting the head shows how many modes it uses.
head = found.heads.iloc[0]
print(f"rank of Q: {head['Q_rank']}, modes needed: {head['least_m']}")
plt.semilogy(head["change_bound"][:8], label="bound for these inputs")
plt.semilogy(head["change"][:8], "o", label="measured")
plt.axhline(0.1, color="grey", linestyle="-.", label="tolerance")
plt.xlabel("modes kept, m")
plt.ylabel("relative change in the head's output")
_ = plt.legend()

# %%
# Now train only the last layer further, on examples that the model has not seen. With ``start``, the bounds
# charge for that change alone.
tuned = copy.deepcopy(model)
train(tuned, tuned.head.parameters(), x[2000:], y[2000:], steps=100)
change = empirical.audit(tuned, start=model, data=(x[2000:], y[2000:]))
for name, done in ("whole model", found), ("last layer", change):
    row = done.bounds[-1]
    print(f"{name}: training error {row['training_error']:.3f}, error rate at most {row['value']:.3f}")

# %%
# What to conclude
# ----------------
# The head needs only a few of its 16 dimensions, close to the target's two. The bound on cutting it lies
# above the measured change.
#
# For the whole model the margin bound is vacuous, because it must hold for every network with these norms.
# The audit gives the n at which that would change. For the last layer alone it already beats guessing.
#
# ``found.draw()`` gives the figures for every head of a larger model.
# For a saved or published model, run ``tbounds audit MODEL --text FILE --out DIR``.
