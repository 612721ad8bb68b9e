"""
Add your own bound and sweep
============================

Does your estimator follow your formula? Here both are classical: least squares with Gaussian inputs.
"""

# %%
# With ``d`` standard Gaussian features and noise of scale ``sigma``, the excess risk of least squares is
# ``|ŵ − w|²``. Its mean is ``sigma²`` times the mean trace of an inverse Wishart matrix, which is
# ``d / (n − d − 1)``. Write that once, with labels that say what kind of statement it is.
import tempfile

import matplotlib.pyplot as plt
import numpy as np

import bounds
import empirical
from bounds.symbols import d, n, sigma

least_squares = bounds.Bound(
    "least_squares",
    sigma**2 * d / (n - d - 1),
    quantity="excess risk",
    side="exact",
    holds="in expectation",
    assumptions=[n > d + 1, "the features are standard Gaussian, and the noise is independent of them"],
)
theory = least_squares.given(d=8, sigma=0.5)
print(theory.rate("n"))
print(theory.solve("n", target=0.01))


# %%
# The experiment is a function of its settings and a seed, which returns what it measured. The formula is
# about a mean, so each run averages over 20 training sets.
def train_once(n, d, sigma, seed):
    rng = np.random.default_rng([seed, n])
    risks = []
    for _ in range(20):
        truth, features = rng.normal(size=d), rng.normal(size=(n, d))
        labels = features @ truth + sigma * rng.normal(size=n)
        estimate = np.linalg.lstsq(features, labels)[0]
        risks.append(np.sum((estimate - truth) ** 2))
    return {"excess_risk": np.mean(risks)}


# %%
# ``sweep`` runs it at every point of the grid, on every core, and stores each result. With a lasting folder,
# a second call would do only what is missing. Change ``version`` whenever you change the function.
grid = {"n": [2**k for k in range(4, 13)], "d": 8, "sigma": 0.5}
with tempfile.TemporaryDirectory() as folder:
    runs = empirical.sweep(train_once, grid=grid, seeds=5, out=folder, version="1", progress=False)
print(runs.head())

# %%
# The rate is 1/n only once ``n`` is well above ``d``, so fit the larger sizes, and compare with a fit to all.
fit = empirical.fit(runs[runs["n"] >= 128], x="n", y="excess_risk", form="power")
everywhere = empirical.fit(runs, x="n", y="excess_risk", form="power")
for name, each in (("n ≥ 128", fit), ("all n", everywhere)):
    low, high = each.exponent_interval
    print(f"{name}: exponent {each.exponent:.3f}, interval {low:.3f} to {high:.3f}")

# %%
# One call draws the runs, the fit and the formula. Nothing is shifted to make them meet.
figure, ax = plt.subplots(figsize=(5.5, 4), layout="constrained")
empirical.overlay(runs, x="n", y="excess_risk", theory={"σ²d / (n − d − 1)": theory}, fit=fit, ax=ax)
ax.set(xlabel="training points n", ylabel="excess risk")
plt.show()

# %%
# What to conclude
# ----------------
# The points follow the formula, including the bend at small ``n`` that no power law has. A line through all
# the sizes comes out steeper than the true rate of 1. Where you have a formula, the overlay is the stronger
# check: it tests the constant as well as the exponent.
