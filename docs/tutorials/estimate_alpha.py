"""
α of your own model
===================

Would wider attention heads help your model, and how fast? Here a small language model is trained on real text
at several head dimensions, beside a curve that its widest version predicts.
"""

# %%
# The text is the source of Python's standard library, in windows of 17 characters that do not overlap. Each
# character's label is the next one. Any ``Dataset`` or ``DataLoader`` of such pairs would do.
import matplotlib.pyplot as plt
import torch
from torch.nn.functional import cross_entropy

import empirical
from empirical.training.characters import CharacterModel
from empirical.training.texts import VOCABULARY, character_windows, standard_text

ids = character_windows(standard_text("source"), length=17, count=50_000)
data = ids[:, :-1], ids[:, 1:]


# %%
# The model is an ordinary decoder in nanoGPT's style, with two heads of dimension 16. It has no argument for
# that dimension: its attention is found while it runs, and narrowed. The loop is an ordinary one too.
def make_model():
    return CharacterModel(VOCABULARY, N=16, width=32, H=2, L=1)


def train(model, inputs, labels, steps=1200):
    optimiser = torch.optim.AdamW(model.parameters(), lr=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for rows in torch.randint(len(inputs), (steps, 32)):
        optimiser.zero_grad()
        cross_entropy(model(inputs[rows]).flatten(0, 1), labels[rows].flatten()).backward()
        optimiser.step()
        schedule.step()


# %%
# Two seeds keep this to about a minute. For real work keep the default of three, and train for longer.
estimate = empirical.estimate_alpha(
    data, make_model=make_model, train=train, m_h=[1, 2, 4, 8, 16], seeds=2, progress=False
)
print(estimate)
estimate.plot()
plt.show()

# %%
# The dotted curve comes from the widest model alone, with nothing fitted. ``ratio`` holds what a narrow head
# really lost against what was predicted. The rest of the network adapts to a narrow head, which the
# prediction leaves out, so on real text it gives the size only roughly.
#
# The point at the lower right is the widest model, trained twice. That gains more than the last doubling of
# the head did, so the verdict is "limited by training": any α describes this budget, and not the text. Two
# seeds leave its interval wide. ``tbounds run alpha-of-text`` trains eight.
#
# If you have the errors already, fit them directly. The slope of the curve is not α: a cross-entropy or a
# mean square falls to its floor with the power 2α − 1, and a root mean square with α − 1/2.
print(empirical.fit(estimate.curve, x="m_h", y="measured", form="pod", error="mse", holdout=0, advice=False))

# %%
# What to conclude
# ----------------
# On real data, read the curve and the verdict first, and α last. Here a few dimensions give most of what
# attention is worth, and further training is worth more than wider heads.
