"""Plans, checks and writes the exports of one case."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from phaseline.core.errors import PhaselineError
from phaseline.core.progress import log_message
from phaseline.core.source import Source
from phaseline.core.spans import Span, merge_spans, subtract_spans
from phaseline.core.timeline import Timeline
from phaseline.dataset.correction_identity import find_correction_mismatch, find_review_mismatch
from phaseline.export.blanking import DETECTED_REASON, Blank, decide_blanks
from phaseline.export.marks import MarkedSpan
from phaseline.export.masks import require_masks_inside
from phaseline.export.naming import NameReplacer
from phaseline.export.records import (
    ExportIndex,
    ExportRecord,
    compute_stem_digest,
    get_sidecar_paths,
    write_record,
)
from phaseline.export.text import build_chapters, format_webvtt
from phaseline.export.videos import ExportedFile, open_exporter, write_chaptered, write_clip, write_sidecars
from phaseline.formats.file_names import make_file_stems
from phaseline.formats.prediction import read_prediction
from phaseline.storage.files import compute_digest
from phaseline.storage.identity import SourceIdentity, compute_identity, is_same_recording
from phaseline.storage.outputs import get_receipt_path, remove_outputs, write_output
from phaseline.storage.pseudonyms import Pseudonymizer
from phaseline.video.writing.encoding import Rectangle
from phaseline.video.writing.exporter import VideoExporter
from phaseline.video.writing.muxing import ContainerFormat
from phaseline.video.writing.redaction import Redaction

UNBLANKED_CAUSE = "may show out-of-body frames"
_NO_RECORD = ExportRecord(stem_digest="", identity=None, span=(0.0, float("inf")))


@dataclass(frozen=True)
class ExportSettings:
    """What all cases of an export share. `clip_levels` gives the level of each label to be cut out."""

    output_directory: Path
    data_directory: Path
    timelines_path: Path
    clip_levels: Mapping[str, str]
    chapter_level: str | None
    subtitle_levels: Sequence[str]
    container: ContainerFormat | None
    masks: Sequence[Rectangle]
    blank_out_of_body: bool
    mask_border: bool


@dataclass
class ExportJob:
    """One case. Call `prepare` on all jobs before `write` on any.

    Attributes:
        real_stem: The start of its file names, unless it is pseudonymized.
        name_stems: The part of a file name for each label and level.
        label_path: The file that the timeline was read from.
        identity: The recording's identity, which `prepare` sets if it is known.
    """

    settings: ExportSettings
    timeline: Timeline
    source: Source | None
    real_stem: str
    name_stems: Mapping[str, str]
    label_path: Path
    identity: SourceIdentity | None = None
    name_replacer: NameReplacer | None = None
    _pseudonym: str | None = None
    _blanks: list[Blank] = field(default_factory=list)
    _clips: list[ExportedFile] = field(default_factory=list)
    _full_video: ExportedFile | None = None
    _stale_clips: list[Path] = field(default_factory=list)  # Earlier clips beyond the present count.

    @property
    def stem(self) -> str:
        """The start of this case's file names."""
        return self._pseudonym or self.real_stem

    @property
    def _redaction(self) -> Redaction:
        return Redaction(
            [blank[:2] for blank in self._blanks], self.settings.masks, self.settings.mask_border
        )

    @property
    def _videos(self) -> list[ExportedFile]:
        return [*self._clips, *filter(None, [self._full_video])]

    @property
    def _subtitle_paths(self) -> dict[str, Path]:
        levels = filter(self.timeline.get, self.settings.subtitle_levels)
        return {level: self._get_path(f"{self.name_stems[level]}.vtt") for level in levels}

    @property
    def _published_timeline(self) -> Timeline:
        return self.name_replacer.replace_labels(self.timeline) if self.name_replacer else self.timeline

    @property
    def _origin_digest(self) -> str:
        """A pseudonymized record has no digest of a path, which would confirm a guessed name."""
        path = self.label_path.resolve()
        return compute_digest(str(path.parent.stat().st_ino) if self.name_replacer else repr(str(path)))

    def _get_path(self, ending: str) -> Path:
        return self.settings.output_directory / f"{self.stem}.{ending}"

    def pseudonymize(self, pseudonymizer: Pseudonymizer, pseudonym: str, case_row: Mapping[str, str]) -> None:
        """Publish this case as `pseudonym`, and replace the surgeons of `case_row`, its row of cases.csv."""
        self._pseudonym = pseudonym
        self.name_replacer = replacer = NameReplacer(pseudonymizer, pseudonym, self.timeline, case_row)
        levels = dict.fromkeys(self.settings.subtitle_levels, "") | dict(self.settings.clip_levels)
        published = {name: replacer.replace_names(name, level) for name, level in levels.items()}
        stems = make_file_stems(published.values())
        self.name_stems = {name: stems[text] for name, text in published.items()}

    def list_paths(self) -> list[Path]:
        """Return every path that `write` will write."""
        paths = [path for video in self._videos for path in (video.path, *get_sidecar_paths(video.path))]
        return [*paths, *self._subtitle_paths.values()]

    def prepare(
        self,
        marks: Sequence[MarkedSpan],
        examples: Sequence[tuple[Source, Sequence[Span]]],
        index: ExportIndex,
    ) -> None:
        """Decide what is blanked and which files are written, without writing any.

        Raises:
            DetectorError: The out-of-body detector cannot run.
            PhaselineError: This case cannot be exported.
        """
        settings, timeline = self.settings, self.timeline
        self._require_same_recording(index)
        self._require_same_subtitles(index)
        clip_spans = {
            label: merge_spans((s.start, s.end) for s in timeline.get(level, ()) if s.label == label)
            for label, level in settings.clip_levels.items()
        }
        spans = [span for label_spans in clip_spans.values() for span in label_spans]
        if not (spans or settings.chapter_level):
            self._plan_clips(clip_spans)
            return
        if settings.chapter_level and not timeline.get(settings.chapter_level):
            raise PhaselineError(f"case {timeline.case}: has no {settings.chapter_level} to make chapters of")
        source = self._require_source()
        with open_exporter(source, timeline) as exporter:
            if settings.chapter_level:
                default = "mkv" if source.path.suffix.lower() in (".mkv", ".webm") else "mp4"
                self._full_video = ExportedFile(
                    self._get_path(settings.container or default), timeline.case, 0.0, exporter.duration
                )
                spans = [(0.0, exporter.duration), *spans]
            for size in filter(None, map(exporter.get_frame_size, spans if settings.masks else ())):
                require_masks_inside(settings.masks, size, source)
            self._blanks = decide_blanks(source, exporter, spans, marks, examples, settings.blank_out_of_body)
            self._plan_clips(clip_spans)
            self._require_same_frames(exporter, index)

    def _require_source(self) -> Source:
        if self.source is None or self.source.kind == "table":
            raise PhaselineError(
                f"{self.settings.data_directory}: has no recording of {self.timeline.case}; "
                "give its directory with --data"
            )
        return self.source

    def _require_same_recording(self, index: ExportIndex) -> None:
        """Reject a recording other than the predicted one, or than the one that was exported under `stem`."""
        prediction = read_prediction(self.label_path) if self.label_path.is_file() else None
        self.identity = prediction.identity if prediction else None
        for directory in {self.settings.data_directory, self.settings.timelines_path}:
            if mismatch := find_review_mismatch(directory, self.timeline.case, self.source, self.identity):
                raise PhaselineError(mismatch)
        if self.source and self.source.kind != "table":
            if self.identity and not is_same_recording(self.identity, self.source):
                raise PhaselineError(
                    f"{self.source.path}: is not the recording that the timeline of {self.timeline.case} was "
                    "predicted from; give that recording's directory with --data or, if this is a re-encoded "
                    "copy, export the timeline's CSV file without its JSON file"
                )
            if mismatch := find_correction_mismatch(self.settings.data_directory, self.source):
                raise PhaselineError(mismatch)
            self.identity = compute_identity(self.source)
        for path in index.find_files([self.stem]) if self.identity else ():
            if (record := index.records[path]) and record.identity and not self._matches(record.identity):
                raise self._create_conflict_error(path, "is the export of another recording")

    def _require_same_subtitles(self, index: ExportIndex) -> None:
        """Without both identities, subtitles are replaced only by equal ones or from the same label file."""
        for level, path in self._subtitle_paths.items():
            record = index.records.get(path) or _NO_RECORD
            if (self.identity and record.identity) or not (path.exists() and get_receipt_path(path).exists()):
                continue
            is_equal = path.read_bytes() == format_webvtt(self._published_timeline, level).encode()
            if not (is_equal or record.origin_digest == self._origin_digest):
                raise self._create_conflict_error(path, "is from another label file, perhaps of another case")

    def _matches(self, identity: SourceIdentity) -> bool:
        return identity == self.identity or bool(self.source and is_same_recording(identity, self.source))

    def _require_same_frames(self, exporter: VideoExporter, index: ExportIndex) -> None:
        """A video of the first release has no record, so it is replaced only if its frames match."""
        unrecorded = [
            path
            for path in (*(video.path for video in self._videos), *self._stale_clips)
            if path in index.records and not index.records[path] and get_receipt_path(path).exists()
        ]
        for video in (video for video in self._videos if video.path in unrecorded):
            with (
                suppress(PhaselineError),
                VideoExporter(Source(video.case, "video", (video.path,))) as earlier,
            ):
                if exporter.matches_export(earlier, (video.start, video.end)):
                    return
        if unrecorded:
            raise self._create_conflict_error(
                unrecorded[0], "shows other frames, perhaps of another recording"
            )

    def _create_conflict_error(self, path: Path, cause: str) -> PhaselineError:
        return PhaselineError(
            f"{path}: {cause} with the same name, so it is kept; choose another --out, rename the "
            "recording, or delete that case's earlier exports"
        )

    def _plan_clips(self, clip_spans: Mapping[str, Sequence[Span]]) -> None:
        blanks = self._redaction.blanks
        for label, spans in clip_spans.items():
            visible_spans = [span for span in spans if subtract_spans(span, blanks)]
            if len(visible_spans) < len(spans):
                log_message(
                    f"{self.stem}: {len(spans) - len(visible_spans)} of {len(spans)} clips of "
                    f"{self.name_stems[label]} would be all black, and are left out; --keep-out-of-body "
                    "shows out-of-body frames",
                    always=True,
                )
            suffix = self.settings.container or "mp4"
            paths = (
                self._get_path(f"{self.name_stems[label]}.{clip_number}.{suffix}") for clip_number in count(1)
            )
            self._clips += [
                ExportedFile(next(paths), self.timeline.case, *span, label) for span in visible_spans
            ]
            while (path := next(paths)).exists():
                self._stale_clips.append(path)

    def write(self) -> Iterator[ExportedFile]:
        """Write the planned files, and yield each as it is complete."""
        timeline = self._published_timeline
        record = ExportRecord(
            stem_digest=compute_stem_digest(self.stem),
            identity=self.identity,
            origin_digest=self._origin_digest,
            is_pseudonymized=self.name_replacer is not None,
        )
        for level, path in self._subtitle_paths.items():
            write_record(path, record)
            write_output(path, format_webvtt(timeline, level))
            yield ExportedFile(path, timeline.case, 0.0, timeline.end)
        if self._videos:
            with open_exporter(self._require_source(), timeline) as exporter:
                for video in self._videos:
                    yield self._write_video(exporter, video, timeline, record)
        remove_outputs(path for clip in self._stale_clips for path in (clip, *get_sidecar_paths(clip)))

    def _write_video(
        self, exporter: VideoExporter, video: ExportedFile, timeline: Timeline, record: ExportRecord
    ) -> ExportedFile:
        settings, redaction = self.settings, self._redaction
        write_record(video.path, record)  # After an interruption, the file must not count as blanked.
        if video is self._full_video and settings.chapter_level:
            chapters = build_chapters(timeline, settings.chapter_level, exporter.duration)
            preview = write_chaptered(exporter, video.path, chapters, redaction)
        else:
            preview = write_clip(exporter, video, redaction)
        video = write_sidecars(video, self._blanks, exporter, preview, redaction, settings.blank_out_of_body)
        redaction_fields = {
            "is_out_of_body_blanked": settings.blank_out_of_body,
            "is_border_masked": settings.mask_border,
            "span": (video.start, video.end),
            "blanks": [blank[:2] for blank in video.blanks],
            "masks": list(settings.masks),
        }
        write_record(video.path, record.model_copy(update=redaction_fields))
        if (
            sum(b.end - b.start for b in video.blanks if DETECTED_REASON in b.reasons)
            > (video.end - video.start) / 2
        ):
            log_message(
                f"warning: {video.path}: over half is detected as out-of-body and is black; for a bench "
                "model or open surgery, pass --keep-out-of-body",
                always=True,
            )
        return video

    def find_exposing_files(self, index: ExportIndex) -> Iterator[tuple[Path, str]]:
        """Yield each file of this case in `index` that shows something which this export hides, and what."""
        redaction = self._redaction
        for path in index.find_files({self.stem, self.real_stem}, self.identity):
            record, has_frames = index.records[path], path.suffix != ".vtt"
            if (
                has_frames
                and self.settings.blank_out_of_body
                and not (record and record.is_out_of_body_blanked)
            ):
                yield path, UNBLANKED_CAUSE
            elif has_frames and (cause := (record or _NO_RECORD).describe_exposure(redaction)):
                yield path, cause
            elif self.name_replacer and not (record and record.is_pseudonymized):
                yield path, "is not pseudonymized"
