"""Time-weighted metrics: accuracy, precision, recall, F1 and Jaccard, in percent."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from phaseline.metrics.align import Abstention, AlignedInterval, PredictedLabel
from phaseline.metrics.statistics import compute_mean, compute_percentage

Convention = Literal["truth", "defined", "present", "all"]
CONVENTIONS: dict[Convention, str] = {
    "truth": "labels in the case's truth; 0/0 is 0",
    "defined": "every label whose value is not 0/0",
    "present": "labels in the case's truth or prediction; 0/0 is 0",
    "all": "all labels; 0/0 is 0",
}
CLASS_METRICS = ("precision", "recall", "f1", "jaccard")

Confusion = dict[tuple[str | None, PredictedLabel], float]  # Seconds, by true and predicted label.
MetricValues = dict[str, float | None]  # None where a metric is undefined.


@dataclass
class ClassSeconds:
    """The seconds in which one class is true, is predicted, and is both."""

    true: float = 0.0
    predicted: float = 0.0
    correct: float = 0.0

    def compute_metrics(self) -> MetricValues:
        return {
            "precision": compute_percentage(self.correct, self.predicted),
            "recall": compute_percentage(self.correct, self.true),
            "f1": compute_percentage(2 * self.correct, self.true + self.predicted),
            "jaccard": compute_percentage(self.correct, self.true + self.predicted - self.correct),
        }


def compute_confusion(intervals: Iterable[AlignedInterval]) -> Confusion:
    confusion: Confusion = defaultdict(float)
    for start, end, truth, prediction in intervals:
        confusion[truth, prediction] += end - start
    return dict(confusion)


def pool_confusions(confusions: Iterable[Confusion]) -> Confusion:
    pooled: Confusion = defaultdict(float)
    for confusion in confusions:
        for pair, seconds in confusion.items():
            pooled[pair] += seconds
    return dict(pooled)


def compute_class_seconds(confusion: Confusion) -> dict[str | None, ClassSeconds]:
    """Return the seconds of each class that is true or predicted in `confusion`."""
    classes: dict[str | None, ClassSeconds] = defaultdict(ClassSeconds)
    for (truth, prediction), seconds in confusion.items():
        classes[truth].true += seconds
        if not isinstance(prediction, Abstention):
            classes[prediction].predicted += seconds
        if prediction == truth:
            classes[truth].correct += seconds
    return dict(classes)


def apply_convention(seconds: ClassSeconds, convention: Convention) -> MetricValues:
    """Return one class's metrics, with None where `convention` excludes it from the macro average."""
    metrics = seconds.compute_metrics()
    if convention == "defined":
        return metrics
    is_included = {"truth": seconds.true > 0, "present": seconds.true + seconds.predicted > 0, "all": True}
    return {name: (value or 0.0) if is_included[convention] else None for name, value in metrics.items()}


def compute_overlap_scores(
    confusion: Confusion, labels: Sequence[str], convention: Convention
) -> MetricValues:
    """Macro-average over `labels`. Accuracy and the weighted Jaccard also include background."""
    classes = compute_class_seconds(confusion)
    total = sum(confusion.values())
    by_label = [apply_convention(classes.get(label, ClassSeconds()), convention) for label in labels]
    weighted = sum(
        seconds.true * (seconds.compute_metrics()["jaccard"] or 0.0) for seconds in classes.values()
    )
    abstained_seconds = sum(
        seconds for (_, prediction), seconds in confusion.items() if isinstance(prediction, Abstention)
    )
    return {
        "accuracy": compute_percentage(sum(seconds.correct for seconds in classes.values()), total),
        **{name: compute_mean(metrics[name] for metrics in by_label) for name in CLASS_METRICS},
        "weighted_jaccard": compute_percentage(weighted / 100, total),
        "unanswered": compute_percentage(abstained_seconds, total),
    }
