"""Scores of predicted timelines against the truth, exact on intervals."""

from phaseline.metrics.comparison import Comparison
from phaseline.metrics.evaluation import Evaluation, LevelScores, score_timelines
from phaseline.metrics.overlap import CONVENTIONS, Convention
from phaseline.metrics.segments import compute_edit_score
from phaseline.metrics.statistics import compute_paired_p_value

__all__ = [
    "CONVENTIONS",
    "Comparison",
    "Convention",
    "Evaluation",
    "LevelScores",
    "compute_edit_score",
    "compute_paired_p_value",
    "score_timelines",
]
