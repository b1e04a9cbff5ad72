"""Writes a comparison's page, tables, plots and out-of-fold timelines."""

import json
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from phaseline.core.errors import PhaselineError
from phaseline.core.progress import escape_unprintable
from phaseline.evaluation.comparison_tables import ComparisonTables
from phaseline.evaluation.text_output import describe_training_overlap, list_level_warnings
from phaseline.evaluation.verdict import find_most_accurate, format_verdict
from phaseline.formats import format_timeline_csv
from phaseline.formats.file_names import make_file_stems
from phaseline.metrics import Comparison
from phaseline.rendering.pages import render_template
from phaseline.rendering.palette import build_swatches
from phaseline.rendering.plots import render_confusion_plot, render_duration_plot
from phaseline.rendering.tables import Table
from phaseline.storage.outputs import STATE_DIRECTORY, require_replaceable
from phaseline.storage.transaction import lock_directory, replace_outputs

INDEX_PAGE = "index.html"
_RESULTS_FILE = "results.json"
_STALE_PATTERNS = ("tables/*.csv", "tables/*.tex", "figures/*.svg")
_EXTREME_CASE_COUNT = 3  # The number of best cases shown, and of worst cases.


class _Section(NamedTuple):
    level: str
    tables: dict[str, Table]  # By file name.
    plots: dict[str, dict[str, str]]  # By recipe, then file name.
    leader: str  # The most accurate recipe.
    extremes: dict[str, list[str]]
    notes: list[str]


def require_writable(output_directory: Path) -> None:
    """Raise `PhaselineError` if `output_directory` is not writable, or a user's file would be replaced."""
    with lock_directory(output_directory) if (output_directory / STATE_DIRECTORY).is_dir() else nullcontext():
        for pattern in (INDEX_PAGE, _RESULTS_FILE, "timelines/*.csv", *_STALE_PATTERNS):
            for path in (output_directory / pattern, *output_directory.glob(pattern)):
                require_replaceable(path)
    ancestors = (output_directory, *output_directory.absolute().parents)
    try:
        TemporaryFile(dir=next(filter(Path.exists, ancestors))).close()
    except OSError as error:
        raise PhaselineError(f"{output_directory}: cannot be written to ({error.strerror})") from error


def _list_notes(comparison: Comparison, level: str) -> list[str]:
    return [
        f"{recipe}: {text}"
        for recipe, evaluation in comparison.scored_on(level).items()
        for text in (*list_level_warnings(evaluation.levels[level]), describe_training_overlap(evaluation))
        if text
    ]


def _build_section(comparison: Comparison, tables: ComparisonTables, level: str) -> _Section:
    stem, recipes = make_file_stems(comparison.levels)[level], make_file_stems(comparison.evaluations)
    level_scores = {name: e.levels[level] for name, e in comparison.scored_on(level).items()}
    level_swatches = build_swatches(comparison.procedure)[level]
    plots = {
        name: {
            f"{stem}-confusion-{recipes[name]}": render_confusion_plot(scores, f"Confusion: {name}, {level}"),
            f"{stem}-durations-{recipes[name]}": render_duration_plot(
                {
                    "Truth": [comparison.truth[case] for case in scores.cases],
                    "Predicted": [comparison.predictions[name][case] for case in scores.cases],
                },
                level,
                level_swatches,
                f"Durations: {name}, {level}",
            ),
        }
        for name, scores in level_scores.items()
    }
    level_tables = {
        "scores": tables.tabulate_fold_scores(level),
        "overall": tables.tabulate_overall_scores(level),
        "groups": tables.tabulate_groups(level),
        "critical": tables.tabulate_labels(level, critical=True),
        "labels": tables.tabulate_labels(level),
        "cases": tables.tabulate_cases(level),
    }
    leader = find_most_accurate(comparison, level)
    accuracies = [scores.values("accuracy") for scores in level_scores.values()]
    ranked = sorted(accuracies[0], key=lambda case: -sum(accuracy[case] for accuracy in accuracies))
    best = ranked[: min(_EXTREME_CASE_COUNT, (len(ranked) + 1) // 2)]
    return _Section(
        level,
        {f"{stem}-{kind}": table for kind, table in level_tables.items() if table.rows},
        plots,
        leader,
        {"Best": best, "Worst": ranked[len(best) :][::-1][:_EXTREME_CASE_COUNT]},
        _list_notes(comparison, level),
    )


def write_comparison(comparison: Comparison, output_directory: Path, title: str) -> None:
    """Replace the comparison in `output_directory` atomically, keeping the timelines of earlier recipes."""
    tables = ComparisonTables(comparison)
    sections = [_build_section(comparison, tables, level) for level in comparison.levels]
    paired, joint = tables.tabulate_differences(), tables.tabulate_joint_accuracy()
    page = render_template(
        "comparison.html",
        title=title,
        comparison=comparison,
        verdicts=[format_verdict(comparison, level) for level in comparison.levels],
        sections=sections,
        paired=paired,
        joint=joint,
        swatches=build_swatches(comparison.procedure),
    )
    with replace_outputs(output_directory, _STALE_PATTERNS) as transaction:
        transaction.write(INDEX_PAGE, page)
        transaction.write(_RESULTS_FILE, json.dumps(comparison.to_dict(), indent=2))
        for recipe, stem in make_file_stems(comparison.predictions).items():
            transaction.write(
                f"timelines/{stem}.csv", format_timeline_csv(comparison.predictions[recipe].values())
            )
        for group in ({"joint": joint, "paired": paired}, *(section.tables for section in sections)):
            for stem, table in group.items():
                if table.rows:
                    transaction.write(f"tables/{stem}.csv", table.to_csv())
                    transaction.write(f"tables/{stem}.tex", table.to_latex())
        for plots in (plots for section in sections for plots in section.plots.values()):
            for stem, svg in plots.items():
                transaction.write(f"figures/{stem}.svg", svg)


def format_comparison(comparison: Comparison) -> str:
    """Format the verdicts and the main tables for a terminal."""
    tables, levels = ComparisonTables(comparison), comparison.levels
    main_tables = [
        tabulate(level)
        for level in levels
        for tabulate in (tables.tabulate_fold_scores, tables.tabulate_overall_scores, tables.tabulate_groups)
    ]
    main_tables += [tables.tabulate_joint_accuracy(), tables.tabulate_differences()]
    verdicts = [escape_unprintable(format_verdict(comparison, level)) for level in levels]
    notes = [
        escape_unprintable(f"{level}, {text}") for level in levels for text in _list_notes(comparison, level)
    ]
    return "\n\n".join(
        [
            *verdicts,
            *(t.to_text() for t in main_tables if t.rows),
            "\n".join([*notes, tables.convention_note]),
        ]
    )
