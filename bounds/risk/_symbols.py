"""The keywords, hypotheses and labels that the risk bounds share."""

from typing import Any

import sympy

from bounds.core import keyword

train_excess = keyword(
    "train_excess",
    "a bound on the mean of the estimator's training loss minus that of the best predictor f*",
    latex=r"\bar\Delta",
    domain="nonnegative",
)
B_f = keyword("B_f", "largest absolute value of a prediction, or ℓ2 norm of its logits")
classes = keyword("classes", "classes, or tokens of the vocabulary", latex=r"|\mathcal{Y}|", domain="count")
kappa = keyword("kappa", "Lipschitz constant of the loss in the prediction")
curvature = keyword("curvature", "least second derivative of the loss in the prediction", latex=r"\mu")
bernstein = keyword("bernstein", "a V with |g| ≤ V and E g² ≤ V·E g for each excess loss g", latex="V")
offset = keyword("offset", "weight of the quadratic term in an offset complexity", latex=r"\beta")
functions = keyword("functions", "size of a finite class", latex=r"|\mathcal{G}|", domain="size")
cutoff = keyword("cutoff", "scale at which the entropy integral stops", latex="a")
eta = keyword("eta", "weight of the training loss in an exponential moment", latex=r"\eta")
margin = keyword("margin", "lead of the true class's logit over all others", latex=r"\gamma_{\mathrm{m}}")
margin_error = keyword(
    "margin_error",
    "share of training examples whose margin is at most `margin`",
    latex=r"\hat L_{\gamma}",
    domain="fraction",
)
threshold = keyword("threshold", "token norm above which a sequence is set aside", latex="M")
nu = keyword("nu", "sub-Gaussian scale of a token in every direction")
moment = keyword("moment", "order of a finite moment of a token's norm", latex=r"\gamma")
moment_bound = keyword("moment_bound", "a bound on that moment, E‖x‖^γ", latex=r"m_\gamma")
label_bias = keyword("label_bias", "how far P(Y = 1) is above 1/2", latex="g", domain="fraction")

Lambda = sympy.Symbol("Lambda", nonnegative=True)
INDEPENDENT = "the n training sequences are independent draws from the population"
SCALAR = "each sequence gets one scalar prediction"
MEAN_EXCESS: dict[str, Any] = {"quantity": "excess risk", "holds": "in expectation", "origin": "derived"}
CERTIFIED_RISK: dict[str, Any] = {"quantity": "risk", "side": "upper", "holds": "with probability 1 − δ"}
