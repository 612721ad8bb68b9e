"""Separations between architectures: sparse retrieval and succinctness."""

from bounds.separation._automaton import Automaton as Automaton
from bounds.separation._ceilings import copy_error as copy_error
from bounds.separation._ceilings import lookup_error as lookup_error
from bounds.separation._hard_attention import HardAttention as HardAttention
from bounds.separation._hard_attention import HardAttentionTransformer as HardAttentionTransformer
from bounds.separation._hard_attention import Rectify as Rectify
from bounds.separation._nodup import nodup_automaton as nodup_automaton
from bounds.separation._nodup import nodup_fooling_set as nodup_fooling_set
from bounds.separation._nodup import nodup_transformer as nodup_transformer
from bounds.separation._retrieval_exact import exact_construction_risk as exact_construction_risk
from bounds.separation._retrieval_exact import exact_ffn_floor as exact_ffn_floor
from bounds.separation._retrieval_floors import ffn_floor as ffn_floor
from bounds.separation._retrieval_floors import ffn_floor_confident as ffn_floor_confident
from bounds.separation._retrieval_floors import head_floor as head_floor
from bounds.separation._retrieval_floors import head_floor_published as head_floor_published
from bounds.separation._retrieval_floors import head_floor_uncoupled as head_floor_uncoupled
from bounds.separation._retrieval_floors import rnn_sample_floor as rnn_sample_floor
from bounds.separation._retrieval_floors import rnn_width_floor as rnn_width_floor
from bounds.separation._retrieval_table import RetrievalTable as RetrievalTable
from bounds.separation._retrieval_table import retrieval_table as retrieval_table
from bounds.separation._retrieval_upper import code_length as code_length
from bounds.separation._retrieval_upper import construction_error as construction_error
from bounds.separation._retrieval_upper import construction_head_error as construction_head_error
from bounds.separation._retrieval_upper import construction_risk as construction_risk
from bounds.separation._retrieval_upper import rnn_simple_rate as rnn_simple_rate
from bounds.separation._retrieval_upper import transformer_entropy as transformer_entropy
from bounds.separation._retrieval_upper import transformer_rate as transformer_rate
from bounds.separation._retrieval_upper import transformer_risk as transformer_risk
from bounds.separation._retrieval_upper import transformer_risk_kl as transformer_risk_kl
from bounds.separation._retrieval_upper import transformer_samples as transformer_samples
from bounds.separation._sizes import automaton_gap as automaton_gap
from bounds.separation._sizes import ltl_gap as ltl_gap
from bounds.separation._sizes import nodup_ltl_size as nodup_ltl_size
from bounds.separation._sizes import nodup_state_bits as nodup_state_bits
from bounds.separation._sizes import nodup_states as nodup_states
from bounds.separation._sizes import nodup_weights as nodup_weights
from bounds.separation._sizes import rnn_gap as rnn_gap
from bounds.separation._sizes import rnn_states as rnn_states

__all__ = [name for name in dir() if not name.startswith("_")]
