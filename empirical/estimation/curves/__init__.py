"""A user's model and data to a learning curve: measured, predicted by twins, and under each guarantee."""

from empirical.estimation.curves.api import learning_curve, predict_curve
from empirical.estimation.curves.predicted import PredictedCurve
from empirical.estimation.curves.result import LearningCurve

__all__ = ["LearningCurve", "PredictedCurve", "learning_curve", "predict_curve"]
