"""The step from the twins' excess risks to a predicted test loss."""

import pandas as pd


def with_predictions(runs: pd.DataFrame) -> pd.DataFrame:
    """Add ``predicted`` and ``doubtful`` to the twins' runs. Derivation: docs/theory/prediction.md."""
    anchors = runs[runs["n"] == runs["teacher_n"]].set_index("seed").loc[runs["seed"]].set_axis(runs.index)
    loss, excess, own = runs["teacher_loss"], runs["excess_risk"], anchors["excess_risk"]
    if "disagreement" in runs:
        # The teacher's errors are noise or its own. Take the mix at which its twin errs as often as it does.
        share = (own / (own + (loss - anchors["disagreement"]).clip(lower=0))).fillna(1)
        excess = excess + share * (runs["disagreement"] - excess)
        own = own + share * (anchors["disagreement"] - own)
    # A teacher cannot have more excess risk than loss.
    scale = (loss / own).where(own > loss, 1)
    predicted = (loss + scale * (excess - own)).clip(lower=0, upper=1 if "disagreement" in runs else None)
    # An error rate on the training set is too coarse, and too far from what the trainer lowers, to judge by.
    doubtful = (anchors["train_excess"] > own / 10) & ("disagreement" not in runs)
    return runs.assign(excess_risk=excess, predicted=predicted, doubtful=doubtful)
