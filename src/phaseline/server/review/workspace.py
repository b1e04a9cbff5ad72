"""The cases of a data directory, each with its original labels, prediction and saved edits."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from phaseline.core.errors import PhaselineError
from phaseline.core.procedure import Procedure, infer_procedure
from phaseline.core.source import Source
from phaseline.core.timeline import STATUS, UNLABELLED, UNRECOGNISED, Segment, Timeline
from phaseline.dataset.cases import Case, Dataset, format_names
from phaseline.dataset.correction_identity import find_correction_mismatch, record_correction_identity
from phaseline.dataset.labels import LabelReader, describe_missing_labels
from phaseline.dataset.loading import scan_dataset
from phaseline.dataset.origins import get_origin
from phaseline.dataset.splits import TEST, get_split
from phaseline.formats import LabelOptions
from phaseline.formats.names import CaseNames
from phaseline.server.review.predictions import CasePrediction, load_prediction
from phaseline.server.review.store import Action, CaseContent, CorrectionStore, SavedEdits
from phaseline.server.review.vocabulary import Vocabulary

_MAX_WARNINGS = 5


@dataclass
class CaseEntry:
    name: str
    source: Source | None
    held_out: bool = False  # Whether it is in the test split.
    labels: Timeline | None = None
    prediction: CasePrediction | None = None

    def build_initial_timeline(self) -> Timeline:
        """Return the unedited timeline: the original labels, plus predicted levels that they lack."""
        predicted = self.prediction.timeline if self.prediction else None
        return merge_as_labels(
            self.name, [timeline for timeline in (predicted, self.labels) if timeline is not None]
        )


def merge_as_labels(case: str, timelines: Sequence[Timeline]) -> Timeline:
    """Merge `timelines` and drop confidences. The last one's levels and status take precedence."""
    levels = {level: segments for timeline in timelines for level, segments in timeline.items() if segments}
    rows = {level: [Segment(s.label, s.start, s.end) for s in segments] for level, segments in levels.items()}
    rows[STATUS] = [
        Segment(UNLABELLED if s.label == UNRECOGNISED else s.label, s.start, s.end)
        for s in (timelines[-1].status if timelines else ())
    ]
    return Timeline(case, rows)


def _create_entry(dataset: Dataset, case: Case) -> CaseEntry:
    entry = CaseEntry(case.name, case.source)
    with suppress(PhaselineError):  # `train` reports an invalid split.
        entry.held_out = get_split(case) == TEST
    file = dataset.files.get(case.name, dataset.directory / f"{case.name}.csv")
    if case.labels is not None and get_origin(case.labels, file) == "predicted":
        entry.prediction = load_prediction(case.labels, file)
    else:
        entry.labels = case.labels
    return entry


class Workspace:
    """The state of the review server.

    Args:
        data_directory: The dataset. Corrections are saved under it.
        predictions_path: The output directory of `predict`, if any.
        options: How to parse the dataset's label files.

    Raises:
        PhaselineError: The dataset has no cases, or the predictions match none of them.
    """

    def __init__(
        self,
        data_directory: Path,
        predictions_path: Path | None = None,
        options: LabelOptions = LabelOptions(),
    ) -> None:
        dataset = scan_dataset(data_directory, options, corrected=False)
        self.data_directory, self._predictions_path = data_directory, predictions_path
        self.store = CorrectionStore(data_directory)
        self.entries = {case.name: _create_entry(dataset, case) for case in dataset.cases}
        problems = [
            item.message
            for item in dataset.findings
            if (item.fatal or item.case) and item.message != describe_missing_labels(data_directory)
        ]
        if not any(entry.source or entry.labels for entry in self.entries.values()):
            contents = (
                "only predictions; give the data directory first"
                if self.entries
                else "no recordings or tables"
            )
            raise PhaselineError(problems[0] if problems else f"{data_directory}: holds {contents}")
        self.warnings = problems[:_MAX_WARNINGS]
        if omitted := problems[_MAX_WARNINGS:]:
            self.warnings.append(
                f"There are {len(omitted)} more such problems; `phaseline check` lists them."
            )
        if predicted_cases := [entry.name for entry in self.entries.values() if entry.prediction]:
            self.warnings.append(
                f"{data_directory}: the predictions of "
                f"{format_names(predicted_cases)} lie among its labels, so "
                "`train` learns from any that was copied or edited, reviewed or not; "
                "keep predictions in a separate directory"
            )
        self._predictions_mtime_ns: int | None = None
        if unmatched := self.refresh_predictions():
            self.warnings.append(
                f"{predictions_path}: predicts {format_names(unmatched)}, "
                f"which {data_directory} does not hold"
            )
        self.read_only_reason = self.store.get_read_only_reason()
        self.vocabulary = self._build_vocabulary(dataset.procedure)

    def _build_vocabulary(self, declared: Procedure | None) -> Vocabulary:
        """Order labels by procedure.toml, the saved order, the model's procedure, then inference."""
        timelines, drafts = [], []
        for entry in self.entries.values():
            with suppress(PhaselineError, OSError):  # The case list reports the error.
                edits = self.store.read(entry.name)
                timelines.append(edits.reviewed or entry.build_initial_timeline())
                drafts += [edits.draft, edits.masked]
        procedures = [entry.prediction.procedure for entry in self.entries.values() if entry.prediction]
        with suppress(PhaselineError):  # There may be no label yet.
            procedures.append(infer_procedure(timelines))
        vocabulary = Vocabulary(self.store.directory / "vocabulary.json", declared, procedures)
        vocabulary.update(drafts)
        return vocabulary

    def refresh_predictions(self) -> list[str]:
        """Reload the predictions if their directory changed. Return the names that match no case."""
        if self._predictions_path is None:
            return []
        if not self._predictions_path.exists():
            raise PhaselineError(f"{self._predictions_path}: no such directory")
        if self._predictions_path.is_dir() and not any(self._predictions_path.glob("*.csv")):
            raise PhaselineError(
                f"{self._predictions_path}: holds no predictions; leave it out to review without them"
            )
        if (mtime_ns := self._predictions_path.stat().st_mtime_ns) == self._predictions_mtime_ns:
            return []
        loaded = LabelReader(corrected=False).read(self._predictions_path)
        names, unmatched = CaseNames(self.entries), []
        for case, timeline in loaded.timelines.items():
            if name := names.find(case):
                file = loaded.files.get(case, self._predictions_path / f"{case}.csv")
                predicted, entry = load_prediction(timeline, file), self.entries[name]
                if predicted.matches_source(entry.source):
                    entry.prediction = predicted
                elif (
                    text := f"{file}: predicts another recording of this name, so it is not shown"
                ) not in self.warnings:
                    self.warnings.append(text)
            else:
                unmatched.append(case)
        if len(unmatched) == len(loaded.timelines):
            raise PhaselineError(
                f"{self._predictions_path}: predicts {format_names(unmatched)}, "
                f"but {self.data_directory} holds no case of such a name"
            )
        self._predictions_mtime_ns = mtime_ns
        return unmatched

    def _require_same_recording(self, entry: CaseEntry) -> None:
        if entry.source and (mismatch := find_correction_mismatch(self.data_directory, entry.source)):
            raise PhaselineError(mismatch)

    def read_edits(self, entry: CaseEntry) -> SavedEdits:
        self._require_same_recording(entry)
        edits = self.store.read(entry.name)
        predicted = entry.prediction.timeline if entry.prediction else None
        self.vocabulary.update([entry.labels, predicted, edits.reviewed, edits.draft, edits.masked])
        return edits

    def write_edits(self, entry: CaseEntry, action: Action, content: CaseContent, version: str) -> SavedEdits:
        """Validate and save `content`; see `Store.write`."""
        if self.read_only_reason:
            raise PhaselineError(self.read_only_reason)
        if action == "review":
            if not any(content.timeline.values()):
                raise PhaselineError("a case needs a label before it can be marked as reviewed")
            if self.vocabulary.declared:
                self.vocabulary.declared.require_labels(content.timeline)
        self._require_same_recording(entry)
        if entry.source and all(path.is_file() for path in entry.source.paths):
            record_correction_identity(self.data_directory, entry.source)
        edits = self.store.write(action, content, version, entry.build_initial_timeline())
        self.vocabulary.update([edits.reviewed, edits.draft, edits.masked])
        self.vocabulary.save()
        return edits
