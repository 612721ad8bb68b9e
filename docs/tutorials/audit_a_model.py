"""
Audit a trained model
=====================

How much of each head's dimension does a trained Transformer use, and what do the risk bounds say about it?
We train a small ``torch.nn.TransformerEncoder`` on a task whose answer we know, and audit it.
"""

# %%
# The target attends with a kernel of rank 2: only two of a token's 16 coordinates decide where it looks.
# The model's one head has 16 dimensions.
import matplotlib.pyplot as plt
import torch

import empirical

torch.manual_seed(0)


def target(tokens):
    logits = 1.5 * tokens[..., :2] @ tokens[..., 2:4].mT
    return logits.softmax(-1) @ tokens[..., 4:5]


layer = torch.nn.TransformerEncoderLayer(16, 1, 16, dropout=0, norm_first=True, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 1, enable_nested_tensor=False)
optimiser = torch.optim.AdamW(model.parameters(), lr=0.01, weight_decay=0.1)
for _ in range(400):
    tokens = torch.randn(32, 8, 16)
    change = (model(tokens) - tokens)[..., :1]
    loss = (change - target(tokens)).square().mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()

# %%
# ``audit`` recognises the layout, rebuilds the forward pass from the matrices that it extracted, and checks
# it against the real one. With sample inputs it also cuts the head to each dimension in turn.
found = empirical.audit(model, inputs=torch.randn(200, 8, 16), n=400 * 32)
print(found)

# %%
# The weights have full numerical rank, but the spectrum under the sample shows what the head does.
head = found.heads.iloc[0]
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
left.semilogy(range(1, 16), head["pod_spectrum"][:15], "o")
left.set(xlabel="mode k", ylabel="POD singular value")
right.semilogy(head["change_bound"][:15], label="bound for these inputs")
right.semilogy(head["change"][:15], "o", label="measured")
right.axhline(0.1, color="grey", linestyle="-.", label="tolerance")
right.set(xlabel="modes kept, m", ylabel="relative change in the head's output")
right.legend()
print(
    f"rank of Q: {head['Q_rank']}, modes needed: {head['least_m']}, by the bound: {head['least_m_by_bound']}"
)

# %%
# What to conclude
# ----------------
# Two modes stand far above the rest, and keeping them meets the tolerance: the head found the target's rank.
# (Layer norm removes one direction, so the plots stop at 15 modes.) The bound lies above the measured change.
#
# The risk bounds are vacuous at this sample size. They must hold for every network with these
# norms. What they do tell you is the n at which that would change, and which matrices cost most.
#
# For a saved or published model, run ``tbounds audit MODEL --text FILE --out DIR``.
