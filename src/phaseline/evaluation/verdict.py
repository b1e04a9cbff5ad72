"""States the result of a comparison in words."""

from phaseline.evaluation.text_output import format_interval
from phaseline.metrics import Comparison
from phaseline.metrics.comparison import SIGNIFICANCE_LEVEL, Difference
from phaseline.rendering.formatting import format_count, format_number

_MAX_UNTESTABLE_CASES = 5  # The sign-flip test's smallest p is 2 / 2**cases.


def _describe_lead(leader: str, difference: Difference) -> str:
    other = difference.first if difference.second == leader else difference.second
    p_value = "p < 0.001" if difference.adjusted < 0.001 else f"p = {difference.adjusted:.3f}"
    margin = f"{format_number(abs(difference.mean))} points ({p_value})"
    if difference.adjusted < SIGNIFICANCE_LEVEL:
        return f"It is better than {other} by {margin}."
    return f"Its lead over {other}, {margin}, could be chance."


def format_verdict(comparison: Comparison, level: str) -> str:
    """Say which recipe is the most accurate on `level`, and whether the paired test supports its lead."""
    evaluations = comparison.scored_on(level)
    leader = find_most_accurate(comparison, level)
    scores, interval = evaluations[leader].levels[level], evaluations[leader].interval(level, "accuracy")
    cases = format_count(len(scores.cases), "held-out case")
    accuracy = f"{format_number(scores.summary()['accuracy'])}% of the time in {cases}"
    accuracy += f" (95% interval {format_interval(interval)})" if interval else ""
    if len(evaluations) == 1:
        return f"{leader} gives the right {level} for {accuracy}."
    differences = [d for d in comparison.test_pairs(level, "accuracy") if leader in (d.first, d.second)]
    is_significant = all(difference.adjusted < SIGNIFICANCE_LEVEL for difference in differences)
    sentences = [
        f"{leader} is the most accurate on {level}."
        if is_significant
        else f"No recipe is clearly the most accurate on {level}.",
        f"{'It' if is_significant else leader} is right for {accuracy}.",
        *(_describe_lead(leader, difference) for difference in differences),
    ]
    if len(scores.cases) <= _MAX_UNTESTABLE_CASES:
        sentences.append(f"The test needs more than {_MAX_UNTESTABLE_CASES} cases to show any difference.")
    return " ".join(sentences)


def find_most_accurate(comparison: Comparison, level: str) -> str:
    evaluations = comparison.scored_on(level)
    return max(evaluations, key=lambda recipe: evaluations[recipe].summary(level)["accuracy"])
