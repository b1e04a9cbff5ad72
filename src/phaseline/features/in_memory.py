"""Feature tables that are given as a DataFrame or an array."""

from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from phaseline.core.errors import PhaselineError
from phaseline.core.source import Samples, Source
from phaseline.formats.headers import read_title
from phaseline.formats.names import clean_text
from phaseline.formats.tables import build_samples
from phaseline.formats.units import SECONDS_PER_UNIT

if TYPE_CHECKING:
    import pandas as pd

type TableData = pd.DataFrame | np.ndarray


@dataclass(frozen=True)
class InMemorySource(Source):
    """A table with no file. Its path is only the name to use in messages."""

    table: Samples = field(kw_only=True, compare=False, repr=False)

    def to_bytes(self) -> bytes:
        """Return the values as the payload of a float32 .npy file."""
        return self.table.values.tobytes()


def is_table_data(value: object) -> bool:
    """Return whether `value` is an array or a DataFrame, without importing pandas."""
    return isinstance(value, np.ndarray) or (hasattr(value, "columns") and hasattr(value, "iloc"))


def _find_time_column(names: list[str]) -> int | None:
    """As in a file, `min`, `h` or `s` alone is a feature unless it is the first column."""
    titles = {
        index: title
        for index, name in enumerate(names)
        if (title := read_title(name)).role == "time" and title.unit != "frames"
        if title.word or len(name) > 3 or index == 0
    }
    return min(titles, key=lambda index: (titles[index].word != "time", not titles[index].word), default=None)


def _convert_to_seconds(times: pd.Index, case: str) -> np.ndarray:
    import pandas as pd

    try:
        if times.dtype.kind == "O":
            times = pd.to_timedelta(times) if ":" in str(times[0]) else times.astype(np.float64)
        if times.dtype.kind == "m":
            return pd.TimedeltaIndex(times).total_seconds().to_numpy()
        if times.dtype.kind in "iuf":
            unit = read_title(str(times.name)).unit
            return times.to_numpy(np.float64, na_value=np.nan) * SECONDS_PER_UNIT.get(unit or "s", 1.0)
    except ValueError, TypeError:
        pass
    raise PhaselineError(
        f"{case}: times must be seconds or timedeltas from the start, in a column 'time' or the index; "
        f"got {times.dtype} such as {times[0]!r}"
    )


def _select_numeric_columns(table: pd.DataFrame) -> pd.DataFrame:
    """As in a file, a column is ignored unless at least half of its values are numbers."""
    import pandas as pd

    table = table.select_dtypes(exclude=["datetime", "datetimetz", "timedelta", "complex"])
    is_numeric = all(dtype.kind in "biuf" for dtype in table.dtypes)
    numbers = table if is_numeric else table.astype(object).apply(pd.to_numeric, errors="coerce")
    return numbers.loc[:, (numbers.count() > 0) & (2 * numbers.count() >= table.count())]


def _read_data_frame(table: pd.DataFrame, case: str, fps: float | None) -> Samples:
    import pandas as pd

    names = [clean_text(str(name)) for name in table.columns]
    if len(set(names)) < len(names):
        raise PhaselineError(f"{case}: two columns have the same name")
    index, index_title, period = table.index, read_title(str(table.index.name)), None
    is_time_index = index_title.role == "time" and index_title.unit != "frames"
    if not is_time_index and (position := _find_time_column(names)) is not None:
        times = _convert_to_seconds(pd.Index(table.iloc[:, position]), case)
        table = table.drop(columns=table.columns[position])
    elif is_time_index or index.dtype.kind not in "iu":
        times = _convert_to_seconds(index, case)
    elif fps:
        times, period = index.to_numpy(np.float64) / fps, 1 / fps
    elif isinstance(index, pd.RangeIndex) or index_title.unit == "frames":  # It counts rows, not seconds.
        raise PhaselineError(f"{case}: has no times; add a column 'time' in seconds, or pass fps")
    else:
        times = _convert_to_seconds(index, case)
    numbers = _select_numeric_columns(table)
    is_unnamed = list(table.columns) == list(range(table.shape[1]))
    columns = () if is_unnamed else tuple(clean_text(str(name)) for name in numbers.columns)
    values = numbers.to_numpy(np.float64, na_value=np.nan)
    return build_samples(Path(case), times, values, columns, "row {}".format, period)


def create_in_memory_source(data: TableData, case: str, fps: float | None) -> InMemorySource:
    """Validate `data` by the rules for a table file. `fps` applies where it holds no times."""
    if fps is not None and not (isinstance(fps, Real) and 0 < fps < np.inf):
        raise PhaselineError(f"fps must be a positive number; got {fps!r}")
    if not data.size:
        raise PhaselineError(f"{case}: is empty; got shape {data.shape}")
    if not isinstance(data, np.ndarray):
        samples = _read_data_frame(data, case, fps)
    elif data.dtype.kind not in "biuf" or data.ndim not in (1, 2):
        raise PhaselineError(
            f"{case}: must be an array of numbers with shape (rows, features); got {data.dtype} {data.shape}"
            + ("; push video frames into a Stream, or pass the video's path" if data.ndim > 2 else "")
        )
    elif fps is None:
        raise PhaselineError(f"{case}: an array has no times; pass its rows per second as fps")
    else:
        times = np.arange(len(data)) / fps
        samples = build_samples(Path(case), times, data.reshape(len(data), -1), (), "row {}".format, 1 / fps)
    return InMemorySource(case, "table", (Path(case),), fps, table=samples)
