"""
Evaluate, invert and compare bounds
===================================

How wide must an attention head be, and how many sequences does a small Transformer need?
"""

# %%
# How wide?
# ---------
# A bound is an object, and printing it shows its formula and what it guarantees. This one is the **kernel
# error**: the squared error of an attention kernel cut to rank ``m_h``, when its singular values fall as
# ``C·k^−alpha``. Keywords broadcast as in numpy, and outside its assumptions a bound gives no number.
import matplotlib.pyplot as plt
import numpy as np

import bounds
import empirical

kernel_error = bounds.approximation.pod_tail.given(C=0.5)
print(kernel_error)
print(kernel_error(alpha=1, m_h=[8, 16, 32]))

# %%
# A keyword may be given as a formula, so bounds chain. Here the kernel error becomes the **output error**:
# the mean square error of the attention output, for sequences of 8 tokens with values ±1. The error at a
# token and itself is taken to be half the kernel error, as it is in the ``pod-rate`` experiment.
output_error = bounds.approximation.pod_mean_square.given(
    K_F=1, R_f=2, N=8, tail=kernel_error.expr, diagonal=kernel_error.expr / 2
).given(C=0.5)

# %%
# ``solve`` inverts a bound, and ``rate`` says how it scales. The two errors share a rate, but the same target
# asks for different widths.
for alpha in (0.75, 1, 1.5):
    kernel, output = (error.solve("m_h", target=0.01, alpha=alpha) for error in (kernel_error, output_error))
    rate = output_error.rate("m_h", alpha=alpha)
    print(
        f"alpha = {alpha}: m_h = {kernel} for a kernel error of 0.01, {output} for that output error; {rate}"
    )

# %%
# How many sequences?
# -------------------
# The class has one attention layer with two heads, and a clipped readout. We know two things about its
# weights: each head has rank 2, and each matrix's absolute entries sum to at most 8. Each fact gives an
# entropy. Shrinking the scale a hundredfold barely moves one, and multiplies the other by ten thousand.
net = bounds.Architecture(
    [
        bounds.Attention(d=16, H=2, rank=2, B_QK=2, B_V=1, B_11=8),
        bounds.Activation("relu"),
        bounds.Linear(16, 1, norm=1, B_11=4, name="readout"),
        bounds.Projection(1),
    ],
    B_x=1,
)
by_rank, by_norm = net.entropy("rank"), net.entropy("norm")
print(by_rank(eps=[0.1, 0.001]).value, by_norm(eps=[0.1, 0.001]).value)

# %%
# Each entropy gives several bounds on the mean excess risk under squared loss. The offset bound uses the
# curvature of the loss. So do the direct bound, which has smaller constants, and the chained bound, which
# covers the class at many scales at once. The classical bound uses only the loss's slope, which is at most 4
# when labels and predictions lie in [−1, 1].
risks = {
    "offset, by rank": bounds.excess_risk(by_rank),
    "direct, by rank": bounds.excess_risk(by_rank, method="direct"),
    "offset, by norm": bounds.excess_risk(by_norm),
    "chained, by norm": bounds.excess_risk(by_norm, method="chained"),
    "classical, by rank": bounds.slow_excess_risk(by_rank),
    "classical, by norm": bounds.slow_excess_risk(by_norm),
}
rows = bounds.compare(risks, sigma=1, D=2, B_f=1, kappa=4, train_excess=0)
for row in rows:
    print(f"{row.name:20} rate {row.rate!s:16} risk below 0.01 from n = {row.bound.solve('n', 0.01):.1e}")

figure, ax = plt.subplots(figsize=(6, 4.4), layout="constrained")
empirical.plot_comparison(rows, n=np.logspace(3, 18, 31), ax=ax)
plt.show()

# %%
# What to conclude
# ----------------
# The width runs from single digits to tens of thousands as α goes from 1.5 to 0.75, so α is the number to
# know about a task. These widths suffice for the best model of that rank: an upper bound does not rule out a
# narrower head.
#
# A fast rate needs both the curvature and the rank cover, since Λ/n falls as 1/n only if the entropy Λ hardly
# grows as the scale shrinks. With a norm cover the offset bound gives n^(−1/3), and chaining brings that back
# only to the classical rate. ``method="best"`` takes the least of the bounds that use curvature.
# ``tbounds run excess-risk`` trains real students, whose excess risk does fall as 1/n.
