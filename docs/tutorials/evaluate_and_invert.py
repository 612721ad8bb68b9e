"""
Evaluate and invert a bound
===========================

How wide must an attention head be for a mean square error of 0.01?
"""

# %%
# A bound is an object. Printing it shows its formula, its keywords and what it guarantees. This one is the
# squared error of an attention kernel cut to rank ``m_h``, when its singular values fall as ``C·k^−alpha``.
import matplotlib.pyplot as plt
import numpy as np

import bounds

tail = bounds.approximation.pod_tail
print(tail)

# %%
# Call it with keywords, which broadcast as in numpy. Outside its assumptions it refuses to give a number.
print(tail(alpha=1, C=0.5, m_h=[8, 16, 32]))

try:
    tail(alpha=0.5, C=0.5, m_h=8)
except bounds.AssumptionError as error:
    print(error)

# %%
# ``given`` fixes keywords and returns another bound. A keyword may also be given as a formula, so bounds
# chain: here the kernel's error becomes the error of the attention output, for sequences of 8 tokens with
# values ±1. The error at a token and itself is taken to be half the tail, as it is in the ``pod-rate``
# experiment.
output_error = bounds.approximation.pod_mean_square.given(
    K_F=1, R_f=2, N=8, tail=tail.expr, diagonal=tail.expr / 2
).given(C=0.5)

# %%
# ``solve`` inverts a bound, and ``rate`` says how it scales.
needed = {alpha: output_error.solve("m_h", target=0.01, alpha=alpha) for alpha in (0.75, 1, 1.5)}
for alpha, m_h in needed.items():
    print(f"alpha = {alpha}: m_h = {m_h}, falling as {output_error.rate('m_h', alpha=alpha)}")

# %%
# The same on one figure.
widths = np.unique(np.geomspace(1, 1e5, 60).round())
figure, ax = plt.subplots(figsize=(5.5, 3.8), layout="constrained")
for (alpha, m_h), colour in zip(needed.items(), ("#0072B2", "#D55E00", "#009E73"), strict=True):
    ax.loglog(widths, output_error(m_h=widths, alpha=alpha).value, color=colour, label=f"α = {alpha}")
    ax.plot(m_h, 0.01, "o", color=colour)
ax.axhline(0.01, color="grey", linestyle="-.", linewidth=0.9, label="target")
ax.set(xlabel="head dimension $m_h$", ylabel="bound on the mean square error", ylim=(1e-5, 10))
ax.legend()
plt.show()

# %%
# What to conclude
# ----------------
# The width that the bound asks for runs from single digits to tens of thousands as α goes from 1.5 to 0.75,
# so α is the number to know about a task. These widths are enough for the best model of that rank. They are
# not necessary: an upper bound does not rule out a narrower head.
