"""Covering numbers, from one matrix to a whole Transformer."""

from bounds.covering._architecture import Architecture
from bounds.covering._attention import Attention, CrossAttention, Encoder, Head
from bounds.covering._blocks import (
    Activation,
    AppendOne,
    Embedding,
    LayerNorm,
    Linear,
    Multiply,
    Projection,
    RMSNorm,
    Scale,
    Shift,
)
from bounds.covering._branches import Concatenate, Product, Residual, Sum
from bounds.covering._catalogue import (
    matrix_ball,
    matrix_entrywise,
    matrix_l21,
    matrix_manifold,
    matrix_rank,
    matrix_schatten,
    matrix_vector,
    multi_layer_norm,
    multi_layer_rank,
    single_head_norm,
    single_head_rank,
    transformer_norm,
    transformer_rank,
)
from bounds.covering._composition import Block, Chain, Effect, Piece
from bounds.covering._contributions import Contribution
from bounds.covering._matrix import Matrix
from bounds.covering._positions import (
    ClassToken,
    FixedPositions,
    Flatten,
    Loss,
    MeanPool,
    PositionTable,
    ReadPosition,
)
from bounds.covering._repeat import Repeat
from bounds.covering._rotary import RotaryHeads

__all__ = [
    "Activation",
    "AppendOne",
    "Architecture",
    "Attention",
    "Block",
    "Chain",
    "ClassToken",
    "Concatenate",
    "Contribution",
    "CrossAttention",
    "Effect",
    "Embedding",
    "Encoder",
    "FixedPositions",
    "Flatten",
    "Head",
    "LayerNorm",
    "Linear",
    "Loss",
    "Matrix",
    "MeanPool",
    "Multiply",
    "Piece",
    "PositionTable",
    "Product",
    "Projection",
    "RMSNorm",
    "ReadPosition",
    "Repeat",
    "Residual",
    "RotaryHeads",
    "Scale",
    "Shift",
    "Sum",
    "matrix_ball",
    "matrix_entrywise",
    "matrix_l21",
    "matrix_manifold",
    "matrix_rank",
    "matrix_schatten",
    "matrix_vector",
    "multi_layer_norm",
    "multi_layer_rank",
    "single_head_norm",
    "single_head_rank",
    "transformer_norm",
    "transformer_rank",
]
