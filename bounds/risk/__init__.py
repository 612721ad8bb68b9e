"""From an entropy to a bound on risk."""

from bounds.risk._catalogue import chained_norm as chained_norm
from bounds.risk._catalogue import cross_entropy_rank as cross_entropy_rank
from bounds.risk._catalogue import direct_rank as direct_rank
from bounds.risk._catalogue import gap_norm as gap_norm
from bounds.risk._catalogue import gap_rank as gap_rank
from bounds.risk._catalogue import heavy_tailed_norm as heavy_tailed_norm
from bounds.risk._catalogue import heavy_tailed_rank as heavy_tailed_rank
from bounds.risk._catalogue import logistic_rank as logistic_rank
from bounds.risk._catalogue import next_token_rank as next_token_rank
from bounds.risk._catalogue import no_curvature as no_curvature
from bounds.risk._catalogue import offset_finite as offset_finite
from bounds.risk._catalogue import offset_multi_layer_norm as offset_multi_layer_norm
from bounds.risk._catalogue import offset_multi_layer_rank as offset_multi_layer_rank
from bounds.risk._catalogue import offset_norm as offset_norm
from bounds.risk._catalogue import offset_rank as offset_rank
from bounds.risk._catalogue import offset_single_head_norm as offset_single_head_norm
from bounds.risk._catalogue import offset_single_head_rank as offset_single_head_rank
from bounds.risk._catalogue import sub_gaussian_rank as sub_gaussian_rank
from bounds.risk._certificates import RoundedNorms as RoundedNorms
from bounds.risk._certificates import cover_certificate as cover_certificate
from bounds.risk._certificates import excess_certificate as excess_certificate
from bounds.risk._certificates import occam as occam
from bounds.risk._certificates import occam_excess as occam_excess
from bounds.risk._certificates import occam_gaussian as occam_gaussian
from bounds.risk._certificates import round_up_norms as round_up_norms
from bounds.risk._certificates import selection_cost as selection_cost
from bounds.risk._counts import compression as compression
from bounds.risk._counts import held_out as held_out
from bounds.risk._fast_rates import excess_risk as excess_risk
from bounds.risk._margin import margin_bound as margin_bound
from bounds.risk._offset_complexity import offset_complexity as offset_complexity
from bounds.risk._prediction import RiskPrediction as RiskPrediction
from bounds.risk._prediction import fisher_prediction as fisher_prediction
from bounds.risk._sequential import sequential as sequential
from bounds.risk._slow_rates import rademacher_complexity as rademacher_complexity
from bounds.risk._slow_rates import slow_excess_risk as slow_excess_risk
from bounds.risk._slow_rates import train_test_gap as train_test_gap
from bounds.risk._van_trees import VanTreesBound as VanTreesBound
from bounds.risk._van_trees import van_trees as van_trees

__all__ = [name for name in dir() if not name.startswith("_")]
