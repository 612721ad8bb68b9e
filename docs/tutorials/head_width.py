"""
How wide should my heads be?
============================

A narrow attention head cannot express the target, and a wide one fits noise. Which width suits the data that
you have?
"""

# %%
# The answer depends on how fast the singular values of the target's attention kernel decay, as C·k^−α. Take
# a task whose answer is known. A token is a place ``u`` and a sign ``z``. Each label is an average of the
# signs, weighted by a kernel of 48 modes with C = 0.25 and α = 1.
import matplotlib.pyplot as plt
import numpy as np
from scipy.special import softmax

import bounds
import empirical
from bounds.symbols import m_h

random = np.random.default_rng(0)
u, z = random.uniform(size=(6000, 8)), random.choice([-1.0, 1.0], size=(6000, 8))
k = np.arange(1, 49)
singular_values = 0.25 * k**-1.0 * random.choice([-1, 1], size=len(k))
angles = np.pi * k * u[..., None]
logits = 2 * (singular_values * np.sin(angles)) @ np.cos(angles).mT
X, y = np.stack([u, z], axis=-1), np.einsum("nts,ns->nt", softmax(logits, axis=-1), z)

# %%
# ``estimate_alpha`` finds α from the arrays alone. ``floor=0`` says that the labels have no noise, which
# narrows the interval. The other settings are cut down to run in seconds; for real work keep the defaults.
estimate = empirical.estimate_alpha(
    X, y, m_h=[1, 2, 4, 6, 10], m_FF=48, steps=400, rate=0.01, floor=0, seeds=1, progress=False
)
print(estimate)
estimate.plot()
plt.show()

# %%
# These are *output errors*: mean squares in the labels. The *kernel error* is the mean square
# of the logits that a head drops. It falls at the same rate but has another size, so the same target asks for
# another width. The fitted curve gives the width for an output error, as long as the spectrum keeps its law.
width, (least, most) = estimate.fit.size_for(3e-4)
print(f"an output error of 3e-4 needs m_h = {width:.0f} ({least:.0f} to {most:.0f})")
kernel_error = bounds.approximation.pod_tail_finite.given(alpha=1, C=0.25, target_rank=48)
print("a kernel error of 3e-4 needs m_h =", kernel_error.solve("m_h", target=3e-4))

# %%
# With noise in the labels
# ------------------------
# Now let the labels have noise of size 0.2. ``minimise`` finds the best whole ``m_h`` for each n.
task = {"alpha": 1, "C": 0.25, "target_rank": 48, "N": 8, "sigma": 0.2}
predicted = bounds.approximation.pod_total_predicted.given(**task)
sizes = np.array([2048, 8192, 32768, 131072])
best = predicted.minimise(over=["m_h"], n=sizes)
for n, width, risk in zip(sizes, best.chosen["m_h"], best.value, strict=True):
    print(f"n = {n:7,}: m_h = {width:2}, predicted excess risk {risk:.1e}")

# %%
# The risk has two parts. The approximation error falls with the width, and the estimation error grows.
widths = np.arange(1, 33)
figure, ax = plt.subplots(figsize=(5.5, 3.8), layout="constrained")
for n in sizes:
    ax.loglog(widths, predicted(n=n, m_h=widths).value, label=f"n = {n:,}")
ax.plot(best.chosen["m_h"], best.value, "ko", label="best width")
ax.set(xlabel="head dimension $m_h$", ylabel="predicted excess risk")
ax.legend(fontsize="small")
plt.show()

# %%
# A budget may bind first. The query and key matrices of this head have 2 · 48 · ``m_h`` weights.
limited = predicted.minimise(over=["m_h"], subject_to=[2 * 48 * m_h <= 800], n=131072)
print(limited.chosen, f"{limited.value:.1e}")

# %%
# That was a prediction. The guarantee for the same head is far higher, and asks for other widths.
guaranteed = bounds.approximation.pod_total.given(**task).minimise(over=["m_h"], n=sizes)
print(guaranteed.chosen["m_h"], guaranteed.value.round(2))

# %%
# Your own class
# --------------
# Pass any bound on the output's mean square error as ``train_excess``. Suppose that you know it to be
# ``0.1 / m_h**2`` for this network.
net = bounds.Architecture(
    [bounds.Attention(d=16, rank=m_h, B_QK=2, B_V=1), bounds.Linear(16, 1, norm=1)], B_x=1
)
error = bounds.Bound(
    "my_error", 0.1 / m_h**2, quantity="approximation error", side="upper", measure="output mean square"
)
total = bounds.excess_risk(net.entropy("rank"), method="direct", sigma=0.2, D=2, train_excess=error)
print(total.minimise(over=["m_h"], n=[1e5, 1e6, 1e7]).chosen["m_h"])

# %%
# What to conclude
# ----------------
# The best width grows slowly, as n^(1/(2α)): at α = 1, four times the data justify twice the width. Here it
# grows faster, since there are only 48 modes. Use the prediction to choose a width, and the bound when you
# need a guarantee. Both assume that the head is given the target's own features, and is trained to a low
# loss with no early stopping. ``tbounds run width-and-data`` trains such heads.
