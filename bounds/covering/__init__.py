"""Covering numbers, from one matrix to a whole Transformer."""

from bounds.covering._blocks import (
    Activation,
    AppendOne,
    Attention,
    Embedding,
    Head,
    LayerNorm,
    Linear,
    Multiply,
    Projection,
    RMSNorm,
    Shift,
)
from bounds.covering._chain import Block, Chain, Effect, Piece, Residual, Sum
from bounds.covering._matrix import Matrix

__all__ = [
    "Activation",
    "AppendOne",
    "Attention",
    "Block",
    "Chain",
    "Effect",
    "Embedding",
    "Head",
    "LayerNorm",
    "Linear",
    "Matrix",
    "Multiply",
    "Piece",
    "Projection",
    "RMSNorm",
    "Residual",
    "Shift",
    "Sum",
]
