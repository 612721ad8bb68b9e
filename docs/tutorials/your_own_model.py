"""
Your own model and data
=======================

What can be predicted and guaranteed about an ordinary Transformer on real data? One call trains it at several
sample sizes, and draws its test error on a prediction and under four guarantees.
"""

# %%
# The data are the UCI handwritten digits that ship with scikit-learn. Each image is 8 tokens of 8 pixels, and
# the model is made of stock torch modules.
import tempfile

import matplotlib.pyplot as plt
import torch
from sklearn.datasets import load_digits
from torch import nn

import empirical

pixels, labels = load_digits(return_X_y=True)
data = pixels.reshape(-1, 8, 8) / 16, labels


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Linear(8, 16)
        self.positions = nn.Parameter(0.3 * torch.randn(8, 16))
        self.layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True, norm_first=True)
        self.head = nn.Linear(16, 10)

    def forward(self, rows):
        return self.head(self.layer(self.embedding(rows) + self.positions).mean(1))


# %%
# Two sizes and one seed keep this page quick. With a folder of your own as ``out``, you can add sizes and
# seeds later, and finished runs are kept.
with tempfile.TemporaryDirectory() as out:
    curve = empirical.learning_curve(Encoder, data, n=[100, 400], seeds=1, out=out, jobs=1)
print(curve)

# %%
# On the left each solid line is a guarantee, and the points of its colour are the test errors of the model
# that it is about. The dotted prediction uses only the model that was trained on 100 images. It comes from
# the twins on the right: new models that learn from that one's labels.
curve.plot()
plt.show()

# %%
# For a small model that is trained to its minimum, there is a prediction with no training at all. This one
# pools the rows by attention and gives a number. The result is a Bound in n, so it can be inverted.


class AttentionPool(nn.Module):
    def __init__(self):
        super().__init__()
        self.score, self.value = nn.Linear(8, 1, bias=False), nn.Linear(8, 1)

    def forward(self, rows):
        return (self.score(rows).softmax(1) * self.value(rows).tanh()).sum((1, 2))


risk = empirical.predict_risk(AttentionPool(), data[0], sigma=0.1)
print("directions that the data pin down:", risk.effective_parameters(n=1000))
print("labels for an excess risk of 1e-5:", risk.solve("n", target=1e-5))

# %%
# What to conclude
# ----------------
# Holding out a quarter of the examples gives the tightest guarantee. Sample compression holds nothing out,
# and still says something, because a part of the images is enough to get all the others right. The weight
# code and the class bound pay for every weight, so they need far more images than there are. The prediction
# guarantees nothing, and understates the gain: twins cannot learn what 100 images never taught their teacher.
# The :doc:`results page </results>` has the guarantees up to n = 1,400.
