"""The keywords that several families of bounds share, as sympy symbols."""

from bounds.core.notation import keyword as _keyword

n = _keyword("n", "training sequences", domain="size")
N = _keyword("N", "sequence length", domain="size")
d = _keyword("d", "token dimension", domain="count")
H = _keyword("H", "heads", domain="count")
L = _keyword("L", "layers", domain="count")
q = _keyword("q", "tokens that one output depends on", domain="count")
rank = _keyword("rank", "rank of a head's matrices", latex="r", domain="count")
m_h = _keyword("m_h", "head dimension", domain="count")
m_FF = _keyword("m_FF", "feed-forward width", latex=r"m_{\mathrm{FF}}", domain="size")

B_x = _keyword("B_x", "largest ℓ2 norm of a token")
B_QK = _keyword("B_QK", "spectral norm of a head's query-key matrix", domain="nonnegative")
B_V = _keyword("B_V", "spectral norm of a head's value-output matrix", domain="nonnegative")
B_C = _keyword("B_C", "spectral norm of the matrix after attention", domain="nonnegative")
B_w = _keyword("B_w", "ℓ2 norm of the readout", domain="nonnegative")
B_11 = _keyword("B_11", "sum of a matrix's absolute entries", latex="B_{1,1}", domain="nonnegative")
B_21 = _keyword("B_21", "sum of the ℓ2 norms of a matrix's rows", latex="B_{2,1}", domain="nonnegative")

sigma = _keyword("sigma", "sub-Gaussian scale of the label noise", domain="nonnegative")
D = _keyword("D", "largest distance of a prediction from the regression function")
b = _keyword("b", "upper end of the loss's range [0, b]")
eps = _keyword("eps", "covering scale", latex=r"\varepsilon")
delta = _keyword("delta", "failure probability", domain="probability")

alpha = _keyword("alpha", "decay of the POD singular values, σ_k ≤ C·k^−α")
C = _keyword("C", "amplitude of the POD singular values, σ_k ≤ C·k^−α")

constant = _keyword("constant", "the unknown factor of an order-only bound", latex="c")
