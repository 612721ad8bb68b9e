"""
Certify a model
===============

How many training sequences does it take before a small attention model comes with a useful guarantee,
without any test set? And does the method notice a model that has only memorised?
"""

# %%
# The task is to say whether token 0 occurs among 10 random tokens. The model is ordinary torch.
import matplotlib.pyplot as plt
import torch
from torch import nn

import empirical
from empirical.certificates import decode


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(16, 4)
        self.attention = nn.MultiheadAttention(4, 1, batch_first=True, bias=False)
        self.readout = nn.Linear(4, 2)

    def forward(self, tokens):
        x = self.embedding(tokens)
        return self.readout(self.attention(x[:, :1], x, x)[0][:, 0])


def draw(n):
    tokens = torch.randint(16, (n, 10))
    return tokens, (tokens == 0).any(1).long()


def trained(tokens, labels, penalty):
    """The ℓ1 penalty drives unused weights to zero, and zeros are almost free in the code."""
    model = Detector()
    optimiser = torch.optim.Adam(model.parameters(), lr=0.04, fused=True)
    for _ in range(200):
        rows = torch.randint(len(labels), (128,))
        loss = nn.functional.cross_entropy(model(tokens[rows]), labels[rows])
        optimiser.zero_grad()
        (loss + penalty * sum(weights.abs().sum() for weights in model.parameters())).backward()
        optimiser.step()
    return model


# %%
# ``certify`` sees the training set and nothing else.
torch.manual_seed(0)
certificates = []
for n in (100, 1000, 10000):
    data = draw(n)
    model = trained(*data, penalty=1e-3)
    certificates.append(empirical.certify(model, data, "zero-one", evaluations=45, search_examples=1000))
print(certificates[-1])

# %%
# The guarantee is about the model that the bytes decode to. Fresh data show how much room it leaves.
tokens, labels = draw(20000)
errors = [(decode(each.code, Detector())(tokens).argmax(1) != labels).float().mean() for each in certificates]

sizes = [each.n for each in certificates]
figure, ax = plt.subplots(layout="constrained")
ax.semilogx(sizes, [each.bound for each in certificates], "o-", label="certificate, δ = 0.05")
ax.semilogx(sizes, errors, "s", label="error of the decoded model on fresh data")
ax.axhline(certificates[-1].trivial, color="grey", linestyle="-.", label="always the commoner label")
ax.set(xlabel="training sequences $n$", ylabel="error rate")
ax.legend()
plt.show()

# %%
# With random labels the model still fits part of its training set, but no short code keeps that.
noise = draw(40)[0], torch.randint(2, (40,))
print(empirical.certify(trained(*noise, penalty=0), noise, "zero-one", evaluations=45))

# %%
# What to conclude
# ----------------
# A model that fits its training set is certified at about 0.7·bits/n. So the guarantee becomes useful once
# there are several sequences for each bit of the code, well after the model itself is good. Memorising
# does not help: that certificate is vacuous.
