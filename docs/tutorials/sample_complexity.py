"""
When does a Transformer need fewer samples?
===========================================

Each position of a prompt names one token, and must return a linear function of it. As prompts get longer,
how many more of them does a Transformer need, and how many more a feed-forward network (FFN)?
"""

# %%
# First ask the theorems. The FFN's count grows as ``N``, and the Transformer's as a power of ``ln N``. But
# the Transformer's starts in the millions, so they prove a gap only for very long prompts.
import tempfile

import matplotlib.pyplot as plt

import bounds
import empirical

for N in (10, 10**8):
    print(bounds.separation.retrieval_table(N=N, q=1, d=10), end="\n\n")

# %%
# Now train both on fresh prompts until the risk falls to 0.7, where predicting zero scores 1. The budget is
# small on purpose. A run that spends it has ``reached`` false, and its ``samples`` is only a lower limit.
with tempfile.TemporaryDirectory() as folder:
    runs = empirical.run(
        "qstr-separation",
        out=folder,
        jobs=1,
        tasks="1str",
        models=("transformer", "ffn"),
        N=(4, 5, 6, 8),
        budget=32_000,
        seeds=2,
    ).table
print(runs[["model", "N", "seed", "samples", "reached"]])

# %%
# Pass ``reached`` to the fit and the figure, so that neither mistakes a limit for a measurement. A negative
# exponent is growth.
fits = empirical.fit(runs, x="N", y="samples", form="power", by="model", reached="reached")
for model, fit in fits.items():
    print(f"{model}: samples grow as N^{-fit.exponent:.1f}")

figure, ax = plt.subplots(figsize=(5.5, 4), layout="constrained")
empirical.overlay(runs, x="N", y="samples", by="model", reached="reached", ax=ax)
ax.set(xlabel="prompt length N", ylabel="prompts to reach risk 0.7")
plt.show()

# %%
# What to conclude
# ----------------
# The gap is open by ``N = 8``, long before the theorems can prove it. Four short lengths and two seeds give
# only a rough exponent, and the Transformer's curve has yet to flatten. ``tbounds run qstr-separation`` goes
# on to ``N = 64`` and adds the RNNs.
