"""
Can I halve my heads?
=====================

What would my trained model lose with keys of half the dimension, and which heads need the rest?
"""

# %%
# Any module with softmax attention will do. This one learns the characters of Python's language reference
# for a few seconds. It has two layers, each with four heads of dimension 16.
import matplotlib.pyplot as plt
import torch
from torch.nn.functional import cross_entropy

import empirical
from empirical.training.characters import CharacterModel
from empirical.training.texts import VOCABULARY, character_windows, standard_text

torch.manual_seed(0)
windows = torch.from_numpy(character_windows(standard_text("prose"), 33))
windows = windows[torch.randperm(len(windows))]
sample, test, training = windows[:400], windows[400:1400], windows[1400:]


def loss_of(model, ids):
    return cross_entropy(model(ids[:, :-1]).mT, ids[:, 1:])


model = CharacterModel(VOCABULARY, N=32, width=64, H=4, L=2)
optimiser = torch.optim.AdamW(model.parameters(), lr=0.01)
for _ in range(500):
    optimiser.zero_grad()
    loss_of(model, training[torch.randint(len(training), (24,))]).backward()
    optimiser.step()

# %%
# Inputs are enough: the cost of a cut is how far it moves the model's own predictions.
ranks = empirical.head_ranks(model, sample[:, :-1], part="keys")
print(ranks)
ranks.plot(plt.subplots(layout="constrained")[1])

# %%
# The points should lie on the dotted prediction while the cost is small, and above it for deep cuts. The
# squares show what the plain POD loses with one rank for all. Here is how the heads share a mean of 8.
print(ranks.ranks(m_h=8).pivot(index="layer", columns="head", values="rank"))

# %%
# ``cut`` returns the model with those ranks, so the answer can be checked against real labels.
halved = ranks.cut(m_h=8)
with torch.no_grad():
    print(f"predicted cost      {ranks.predict(m_h=8):.4f} ± {ranks.error(m_h=8):.4f} nats")
    print(f"test loss, whole    {loss_of(model, test):.4f}")
    print(f"test loss, halved   {loss_of(halved, test):.4f}")

# %%
# The test loss rises by about the predicted cost. It would be that cost exactly if the whole model's
# probabilities were the true ones. You can also name the cost, and get the dimension.
print("mean dimension for 0.02 nats:", ranks.ranks(loss=0.02)["rank"].mean())

# %%
# The cut module is no faster than the original: it tells you what a narrower cache would lose. The
# :doc:`guide </guides/heads>` shows how to save it, and the same question for distilgpt2.
plt.show()
