"""From an entropy to a bound on risk."""

from bounds.risk._catalogue import (
    chained_norm,
    cross_entropy_rank,
    direct_rank,
    gap_norm,
    gap_rank,
    heavy_tailed_norm,
    heavy_tailed_rank,
    logistic_rank,
    next_token_rank,
    no_curvature,
    offset_finite,
    offset_multi_layer_norm,
    offset_multi_layer_rank,
    offset_norm,
    offset_rank,
    offset_single_head_norm,
    offset_single_head_rank,
    sub_gaussian_rank,
)
from bounds.risk._certificates import (
    RoundedNorms,
    cover_certificate,
    excess_certificate,
    occam,
    occam_excess,
    occam_gaussian,
    round_up_norms,
    selection_cost,
)
from bounds.risk._compression import compression
from bounds.risk._fast_rates import excess_risk
from bounds.risk._held_out import held_out
from bounds.risk._margin import margin_bound
from bounds.risk._offset_complexity import offset_complexity
from bounds.risk._prediction import RiskPrediction, fisher_prediction
from bounds.risk._sequential import sequential
from bounds.risk._slow_rates import rademacher_complexity, slow_excess_risk, train_test_gap
from bounds.risk._van_trees import VanTreesBound, van_trees

__all__ = [
    "RiskPrediction",
    "RoundedNorms",
    "VanTreesBound",
    "chained_norm",
    "compression",
    "cover_certificate",
    "cross_entropy_rank",
    "direct_rank",
    "excess_certificate",
    "excess_risk",
    "fisher_prediction",
    "gap_norm",
    "gap_rank",
    "heavy_tailed_norm",
    "heavy_tailed_rank",
    "held_out",
    "logistic_rank",
    "margin_bound",
    "next_token_rank",
    "no_curvature",
    "occam",
    "occam_excess",
    "occam_gaussian",
    "offset_complexity",
    "offset_finite",
    "offset_multi_layer_norm",
    "offset_multi_layer_rank",
    "offset_norm",
    "offset_rank",
    "offset_single_head_norm",
    "offset_single_head_rank",
    "rademacher_complexity",
    "round_up_norms",
    "selection_cost",
    "sequential",
    "slow_excess_risk",
    "sub_gaussian_rank",
    "train_test_gap",
    "van_trees",
]
