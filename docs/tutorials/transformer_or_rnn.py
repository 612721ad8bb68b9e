"""
Transformer or RNN?
===================

Neither is better at everything. Three calculations, none of which trains a model, show what to look for
in your own task: the order of its inputs, the shape of its memory, and how much it must recall.
"""

# %%
# Does the task keep its inputs in order?
# ---------------------------------------
# A fading average suits a linear RNN exactly. Exchange some inputs at the two ends, and no RNN of any
# width gets below the causal floor.

import matplotlib.pyplot as plt
import numpy as np
from scipy.linalg import toeplitz

import empirical
from bounds import approximation, separation

N = 32
fading = np.tril(toeplitz(np.exp(-np.arange(N))))
for swapped in (0, 1, 10):
    order = [*range(N - swapped, N), *range(swapped, N - swapped), *range(swapped)]
    floor = approximation.causal_floor(fading[:, order])
    print(f"{swapped:2} exchanged: mean squared error at least {floor:.3f}")

# %%
# A Transformer pays for the rank of its attention kernel. Reordering leaves that alone. Mixing neighbouring
# inputs, which an RNN hardly notices, can raise it.

spectra = empirical.rearranged_spectra(
    lambda u, v: np.sin(2 * np.pi * u) * np.sin(2 * np.pi * v), order=[3, 1, 2, 0], mixing=(0.5, 0.5)
)
for name, spectrum in spectra.items():
    print(f"{name:9} {spectrum.singular_values[:4].round(3)}")

# %%
# Is its memory long but simple?
# ------------------------------
# A dilated CNN pays for the number of patterns in the memory kernel, and not for their distance.

lags = np.arange(256)
kernels = {
    "damped wave": np.exp(-lags / 20) * np.cos(lags / 3),
    "two distant echoes": np.isin(lags, [200, 250]) * 1.0,
    "noise": np.random.default_rng(0).normal(size=256),
}
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
channels = np.arange(1, 257)
for name, kernel in kernels.items():
    bound = approximation.dilated_cnn_for(kernel / np.linalg.norm(kernel), filter_length=4, L=4)
    left.semilogx(channels, bound(channels=channels).value, drawstyle="steps-post", label=name)
left.axhline(1, color="grey", linestyle="-.", label="vacuous above this")
left.set(xlabel="CNN channels", ylabel="bound on the relative error", ylim=(-0.05, 2.1))
left.legend(loc="upper right")

# For the next question: the state is 4,096 numbers of 16 bits, and the tokens are uniform.
lengths = np.geomspace(1000, 100_000, 300).round()
state = {"state_bits": 4096 * 16, "alphabet_size": 50_000}
right.semilogx(lengths, 1 - separation.copy_error(N=lengths, **state).value, label="copy them all")
right.semilogx(lengths, 1 - separation.lookup_error(N=lengths, **state).value, label="look up one")
right.set(xlabel="tokens read by a recurrent model", ylabel="ceiling on accuracy")
right.legend()
plt.show()

# %%
# How much must it recall?
# ------------------------
# The right panel holds for any RNN or state-space model with that much state, however it is trained.
# ``solve`` turns it round, and gives the state that a target needs at the least.

print(separation.lookup_error.solve("state_bits", target=0.01, N=100_000, alphabet_size=50_000))

# %%
# What to conclude
# ----------------
# Recurrence is cheap where memory is ordered and fading, and a dilated CNN where it is long but has few
# patterns. Attention is the one to try where order is arbitrary, or where any token may be asked for later;
# it pays with a cache that grows with the input. These are statements about the best weights.
# ``tbounds run order-and-mixing`` and ``tbounds run state-bottleneck`` show what training reaches.
