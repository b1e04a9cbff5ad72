"""The model card. It holds no case name, path or cell of cases.csv."""

import re
from collections.abc import Mapping, Sequence

from phaseline.core.procedure import Procedure
from phaseline.core.timeline import Timeline
from phaseline.dataset import Case
from phaseline.metrics import score_timelines
from phaseline.storage.files import compute_digest

_GROUP_COLUMNS = ("site", "surgeon")
_METRICS = ("accuracy", "jaccard", "edit")


def _escape_markdown(text: str) -> str:
    """Escape Markdown syntax in user-supplied `text`, and collapse its whitespace."""
    return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", " ".join(text.split()))


def anonymize_groups(cases: Sequence[Case]) -> dict[str, tuple[str, list[Case]]]:
    """Group `cases` by site and by surgeon, largest first: {"surgeon 1": (cases.csv value, cases)}."""
    groups: dict[str, tuple[str, list[Case]]] = {}
    for column in _GROUP_COLUMNS:
        by_value: dict[str, list[Case]] = {}
        for case in cases:
            if value := case.info.get(column):
                by_value.setdefault(value, []).append(case)
        ranked = sorted(by_value.items(), key=lambda item: (-len(item[1]), compute_digest(item[1][0].name)))
        groups |= {f"{column} {rank}": item for rank, item in enumerate(ranked, 1)}
    return groups


def compute_validation_rows(
    cases: Sequence[Case], predictions: Mapping[str, Timeline], procedure: Procedure
) -> list[list[str]]:
    """Level, group, case count and scores with intervals: for all of `cases`, then for each group."""
    groups = {"all": cases} | {name: members for name, (_, members) in anonymize_groups(cases).items()}
    rows = []
    for name, members in groups.items() if predictions else ():
        truth = {case.name: case.labels for case in members if case.labels}
        evaluation = score_timelines({case: predictions[case] for case in truth}, truth, procedure)
        for level in evaluation.levels:
            row = [level, name, str(len(members))]
            for metric in _METRICS:
                mean, interval = evaluation.summary(level).get(metric), evaluation.interval(level, metric)
                bounds = f" ({interval[0]:.1f} to {interval[1]:.1f})" if interval else ""
                row.append("" if mean is None else f"{mean:.1f}{bounds}")
            rows.append(row)
    return rows


def render_model_card(
    recipe: str,
    cases: Sequence[Case],
    procedure: Procedure,
    causal: bool,
    plan: Sequence[str],
    validation: Sequence[Sequence[str]],
) -> str:
    hours = sum(case.labels.end for case in cases if case.labels) / 3600
    causality = (
        "It uses no future frame, so it can run live." if causal else "It looks at the whole recording."
    )
    lines = [
        "# Phaseline model",
        "",
        f"Trained with the recipe {_escape_markdown(recipe)} on {len(cases)} cases ({hours:.1f} hours).",
        causality,
        "It is not a medical device, and its scores hold only for operations like those it learnt from.",
        "",
        "## Labels",
        "",
        *(
            f"- {_escape_markdown(level.name)}: {_escape_markdown(', '.join(level.labels))}"
            for level in procedure.levels
        ),
        "",
        "## Plan",
        "",
        *(f"- {_escape_markdown(line)}" for line in plan),
        "",
        "## Validation",
        "",
    ]
    if not validation:
        return "\n".join([*lines, "There were too few cases to hold any out, so this model is untested.", ""])
    lines += [
        "Means over cases in percent, on labelled time, with 95% bootstrap intervals. A case was predicted",
        "by networks that did not learn from it. The plan was chosen on these same cases, so the figures are",
        "somewhat optimistic; `phaseline compare` gives ones that are not.",
        "Sites and surgeons are numbered, so that the card names nobody.",
        "",
        "| Level | Group | Cases | Accuracy | Jaccard | Edit |",
        "|---|---|---|---|---|---|",
        *(f"| {' | '.join(map(_escape_markdown, row))} |" for row in validation),
    ]
    return "\n".join([*lines, ""])
