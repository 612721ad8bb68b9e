"""Other papers' bounds as they print them. Each is that paper's claim, and no guarantee of this package."""

from bounds.published._edelman import edelman_entropy as edelman_entropy
from bounds.published._edelman import edelman_matrix as edelman_matrix
from bounds.published._rates import CLAIMED_RATES as CLAIMED_RATES
from bounds.published._rates import ClaimedRate as ClaimedRate
from bounds.published._rates import li_excess_risk as li_excess_risk
from bounds.published._rates import truong_gap as truong_gap
from bounds.published._trauger_tewari import trauger_tewari_columns as trauger_tewari_columns
from bounds.published._trauger_tewari import trauger_tewari_entropy as trauger_tewari_entropy
from bounds.published._trauger_tewari import trauger_tewari_entrywise as trauger_tewari_entrywise
from bounds.published._trauger_tewari import trauger_tewari_layers as trauger_tewari_layers
from bounds.published._trauger_tewari import trauger_tewari_rademacher as trauger_tewari_rademacher

__all__ = [name for name in dir() if not name.startswith("_") and name != "CLAIMED_RATES"]
