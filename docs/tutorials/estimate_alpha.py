"""
Estimate α
==========

How wide must an attention head be for a task? That is set by α, the decay of the singular values of the
task's attention kernel. Here α is read from data alone, and used to choose a head dimension.
"""

# %%
# First a task whose answer is known. A token is a place ``u`` and a sign ``z``. Each label is an average of
# the signs, weighted by a kernel whose k-th singular value is ``0.25 · k^−α``, with α = 1.
import matplotlib.pyplot as plt
import numpy as np
from scipy.special import softmax

import empirical

random = np.random.default_rng(0)
u, z = random.uniform(size=(6000, 8)), random.choice([-1.0, 1.0], size=(6000, 8))
k = np.arange(1, 129)
singular_values = 0.25 * k**-1.0 * random.choice([-1, 1], size=len(k))
angles = np.pi * k * u[..., None]
logits = 2 * (singular_values * np.sin(angles)) @ np.cos(angles).mT
X, y = np.stack([u, z], axis=-1), np.einsum("nts,ns->nt", softmax(logits, axis=-1), z)

# %%
# ``estimate_alpha`` trains a model at each head dimension and fits the held-out errors. ``floor=0`` says
# that the labels have no noise, which narrows the interval. The other settings are cut down to run in
# seconds; for real work keep the defaults.
estimate = empirical.estimate_alpha(
    X, y, m_h=[1, 2, 4, 6, 10], m_FF=48, steps=400, rate=0.01, floor=0, seeds=1, progress=False
)
print(estimate)
estimate.plot()
plt.show()

# %%
# The two points on the right are the widest model again, trained twice as long or with twice the
# feed-forward units. Neither helps much, so it is the head dimension that limits the error. If either had,
# the estimate would be marked unreliable.
#
# The fitted curve says how wide a head a smaller error needs, as long as the spectrum keeps its law.
width, (least, most) = estimate.fit.size_for(2e-4)
print(f"an error of 2e-4 needs m_h = {width:.0f} ({least:.0f} to {most:.0f})")

# %%
# If you have the errors already, fit them directly. The slope of the curve is not α: a mean squared error
# falls with the power 2α − 1, and its root with α − 1/2. Say which you have, and both give one α.
runs = estimate.table.query("run == 'sweep'").assign(rmse=lambda rows: rows["mse"] ** 0.5)
for error in ("mse", "rmse"):
    fit = empirical.fit(runs, x="m_h", y=error, form="pod", error=error, floor=0)
    print(f"from {error}: exponent {fit.exponent:.2f}, α {fit.alpha:.2f}")

# %%
# What to conclude
# ----------------
# A few small models are enough to read α, provided that the head dimension is what limits their error. Check
# the verdict before you quote it, and never take the slope of the curve for α itself.
