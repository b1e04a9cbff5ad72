"""Reads the `timelines` argument of `write_report`: paths, timelines and DataFrames."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from phaseline.core.arguments import require_path, require_type
from phaseline.core.errors import PhaselineError
from phaseline.core.procedure import Procedure
from phaseline.core.timeline import Timeline
from phaseline.dataset.labels import LabelReader
from phaseline.formats import LabelOptions
from phaseline.formats.assembly import AssembledLabels
from phaseline.formats.in_memory import DEFAULT_CASE, InMemoryReader, is_timeline_or_data_frame, rename_case


def split_inputs(timelines: Any) -> tuple[list[Path], list[Any]]:
    """Return the paths in `timelines`, and the items that are in memory."""
    is_single = isinstance(timelines, str | bytes | Mapping) or getattr(timelines, "ndim", 1) != 1
    paths, in_memory = [], []
    for item in timelines if isinstance(timelines, Iterable) and not is_single else [timelines]:
        if isinstance(item, Mapping) or is_timeline_or_data_frame(item):
            in_memory.append(item)
        else:
            require_type("timelines", item, (str, os.PathLike), "a path, a Timeline or a DataFrame")
            require_path("timelines", item)
            paths.append(Path(item))
    return paths, in_memory


class ReportReader(LabelReader):
    """A `LabelReader` that also serves in-memory timelines, under the virtual paths in `annotations`.

    The n-th timeline of each case belongs to the n-th annotation.
    """

    def __init__(self, in_memory: Iterable[Any], options: LabelOptions, procedure: Procedure | None) -> None:
        super().__init__(options, procedure=procedure)
        self.annotations: dict[Path, dict[str, Timeline]] = {}
        reader, counts = InMemoryReader("timelines", options, procedure), dict[str, int]()
        for key, timeline in (pair for item in in_memory for pair in reader.iterate_cases(item)):
            if not isinstance(timeline, Timeline):
                raise PhaselineError(f"timelines[{key!r}] must be a Timeline or a DataFrame; got an array")
            case = key or DEFAULT_CASE
            counts[case] = counts.get(case, 0) + 1
            path = Path(os.devnull, f"annotation {counts[case]}")  # No real file can have this path.
            self.annotations.setdefault(path, {})[case] = rename_case(timeline, case)

    def read(self, path: Path) -> AssembledLabels:
        if (timelines := self.annotations.get(path)) is None:
            return super().read(path)
        # A case without a file counts as a prediction, and only a model sets `in_training`.
        return AssembledLabels(
            timelines, {case: path for case, t in timelines.items() if t.in_training is None}
        )
