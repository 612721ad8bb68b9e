"""
What would eight times more text buy?
=====================================

Train one language model on the text that you have, and predict its loss on more.
"""

# %%
# The text is the source of Python's standard library, cut into windows that do not overlap. The model is a
# small decoder in nanoGPT's style. Any causal module that maps ids to logits will do.
import matplotlib.pyplot as plt
import torch
from torch.nn.functional import cross_entropy

import empirical
from empirical.training.characters import CharacterModel
from empirical.training.texts import VOCABULARY, character_windows, standard_text

torch.manual_seed(0)
ids = torch.from_numpy(character_windows(standard_text("source"), 17, count=10_000))
ids = ids[torch.randperm(len(ids))]
x, y = ids[:, :-1], ids[:, 1:]


def make_model():
    return CharacterModel(VOCABULARY, N=16, width=24, H=2, L=1)


def train(model, inputs, targets, steps=1000):
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=steps, pct_start=0.05)
    for _ in range(steps):
        rows = torch.randint(len(inputs), (32,))
        cross_entropy(model(inputs[rows]).flatten(0, 1), targets[rows].flatten()).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()


# %%
# Suppose that we have 1,000 windows. A teacher is trained on them, and writes 8,000 windows of its own. Twins
# are new models that learn from that text. Their truth is the teacher, so we can measure how far they fall
# short of it, and how much of that more text removes.
data, test = (x[:1000], y[:1000]), (x[8000:], y[8000:])
ahead = empirical.predict_curve(
    make_model, data, n=[8000], test=test, loss="cross-entropy", train=train, jobs=1
)
print(ahead)

# %%
# Here we do have the rest of the text, so we can check.
model = make_model()
train(model, x[:8000], y[:8000])
with torch.no_grad():
    measured = cross_entropy(model(test[0]).flatten(0, 1), test[1].flatten()).item()
print(f"measured at n = 8,000: {measured:.3f} nats")

ax = ahead.plot()
ax.plot(8000, measured, "o", label="measured afterwards")
ax.legend()
plt.show()

# %%
# What to conclude
# ----------------
# The twins foresee most of the gain, but not all, without one more real window. They measure what is lost by
# estimating from few examples, and cannot foresee a pattern that the teacher has not begun to learn.
# The :doc:`results page </results>` holds them against a power law, on another text.
