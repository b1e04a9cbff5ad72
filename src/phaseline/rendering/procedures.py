"""Resolves the procedure for a page, so that labels have the same colours on all pages."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from phaseline.core.datafiles import list_built_in_files
from phaseline.core.procedure import Level, Procedure, infer_procedure, load_procedure
from phaseline.core.settings.base import validate_settings
from phaseline.core.timeline import Timeline


def widen_procedure(declared: Procedure, inferred: Procedure) -> Procedure:
    """Return `declared` with the additional levels and labels of `inferred` appended."""
    levels = {level.name: level for level in declared.levels}
    for inferred_level in inferred.levels:
        level = levels.get(inferred_level.name, inferred_level)
        levels[inferred_level.name] = level.model_copy(
            update={"labels": tuple(dict.fromkeys(level.labels + inferred_level.labels))}
        )
    return declared.model_copy(update={"levels": tuple(levels.values())})


def _copy_critical_labels(level: Level, built_in_levels: Sequence[Level]) -> Level:
    """Copy the critical labels from a built-in level that has all of `level`'s labels."""
    for other in built_in_levels:
        if not level.critical and other.name == level.name and set(level.labels) <= set(other.labels):
            return level.model_copy(
                update={"critical": tuple(n for n in other.critical if n in level.labels)}
            )
    return level


def _find_name(procedure: Procedure, built_ins: Sequence[Procedure]) -> str:
    """Name an inferred procedure after a built-in one if it has most of its coarsest labels and no others."""
    labels = set(procedure.levels[0].labels)
    for candidate in built_ins if procedure.name == "inferred" else ():
        if labels <= set(known_labels := candidate.levels[0].labels) and 2 * len(labels) > len(known_labels):
            return candidate.name
    return procedure.name


def select_display_procedure(
    timelines: Sequence[Timeline], declared: Procedure | None, predictions: Iterable[Mapping[str, Any]]
) -> Procedure:
    """Return `declared`, or else the model's procedure, or else one inferred from `timelines`."""
    procedure = infer_procedure(timelines)
    if declared:
        for timeline in timelines:
            declared.require_labels(timeline)
        return widen_procedure(declared, procedure)
    if metadata := next((record for record in predictions if "procedure" in record), None):
        procedure = widen_procedure(
            validate_settings(Procedure, metadata["procedure"], f"{metadata['case']}.json"), procedure
        )
    built_ins = [load_procedure(name) for name in list_built_in_files("procedure")]
    built_in_levels = [level for candidate in built_ins for level in candidate.levels]
    levels = tuple(_copy_critical_labels(level, built_in_levels) for level in procedure.levels)
    return procedure.model_copy(update={"levels": levels, "name": _find_name(procedure, built_ins)})
