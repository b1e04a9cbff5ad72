"""Finds the cases to predict, on disk or at URLs, and detects changes to them."""

import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, Self

from phaseline.core.arguments import require_type
from phaseline.core.errors import PhaselineError
from phaseline.core.source import Source
from phaseline.dataset.case_sheet import is_case_sheet
from phaseline.dataset.discovery import discover_sources
from phaseline.features.in_memory import InMemorySource, create_in_memory_source, is_table_data
from phaseline.formats.names import fold_name
from phaseline.formats.sheets import TEXT_SUFFIXES
from phaseline.storage.files import Blob, compute_digest
from phaseline.storage.identity import SourceIdentity, compute_identity, is_same_recording
from phaseline.storage.urls import (
    PathOrUrl,
    Url,
    create_mirror_directory,
    replace_mirror_paths,
    resolve_location,
)

MAX_CONCURRENT_REQUESTS = 16  # To remote storage.
_HEAD_BYTES = 2**18  # Bytes that show whether a text file is a table, or a file with no suffix is DICOM.
_MAX_DEPTH = 3  # The directory depth of the deepest possible source.
_LIVE_SOURCE = re.compile(r"(rtsp|tcp|udp)://|device:|/dev/video", re.I)


@dataclass(frozen=True)
class BatchCase:
    """A case to predict. A remote source's paths are placeholders for its URLs.

    `version` changes when any of its files does. It is None if unknown.
    `error` says why the case cannot be predicted, if that is known before it is read.
    """

    source: Source
    remote: bool
    version: str | None
    error: str | None = None

    def __str__(self) -> str:
        if isinstance(self.source, InMemorySource):
            return f"memory://{self.source.case}"
        return str(Url.from_mirror_path(self.source.path) if self.remote else self.source.path)

    @property
    def sources(self) -> Sequence[Source]:
        return () if self.remote or isinstance(self.source, InMemorySource) else (self.source,)

    def replace_sources(self, sources: Sequence[Source]) -> Self:
        return replace(self, source=sources[0]) if sources else self

    def _open_file(self, path: Path) -> AbstractContextManager[BinaryIO]:
        if isinstance(self.source, InMemorySource):
            return io.BytesIO(self.source.to_bytes())
        return Url.from_mirror_path(path).open() if self.remote else path.open("rb", buffering=0)

    def compute_identity(self) -> SourceIdentity:
        return compute_identity(self.source, self._open_file)

    def has_identity(self, identity: SourceIdentity) -> bool:
        return is_same_recording(identity, self.source, self._open_file)

    def compute_input_digest(self, model_digest: str, whole: bool | None) -> str | None:
        """Return the `inputs` key of the case's prediction. Stored results depend on this formula."""
        return self.version and compute_digest(model_digest, self.version, repr(whole))

    def refresh_version(self) -> Self:
        """Return the case with its files' current version. `open_source` checks remote files instead."""
        return replace(self, version=locate_source(self.source).version) if self.sources else self

    @contextmanager
    def open_source(self) -> Iterator[Source]:
        """Yield the source with local paths, downloading it if it is remote."""
        if not self.remote:
            yield self.source
            return
        with create_mirror_directory() as root, ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS) as pool:
            urls = [Url.from_mirror_path(path) for path in self.source.paths]
            checked_urls = urls[-1:] if self.source.kind == "frames" else urls
            versions = list(pool.map(Url.list_files, checked_urls))
            paths = tuple(pool.map(lambda url: url.download(root), urls))
            if versions != list(pool.map(Url.list_files, checked_urls)):
                raise PhaselineError(f"{self}: changed while it was read; run again once it is complete")
            yield replace(self.source, paths=paths)


def _compute_version(source: Source, versions: Sequence[str | None]) -> str | None:
    return compute_digest(source.kind, repr((source.rate, versions))) if all(versions) else None


def locate_source(source: Source, error: str | None = None) -> BatchCase:
    """Return a local source with its current version."""
    try:  # The ctime reveals an edit even where the size and the modification time were kept.
        stats = [path.stat() for path in source.paths]
    except OSError:
        return BatchCase(source, False, None, error)
    versions = [f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}" for stat in stats]
    return BatchCase(source, False, _compute_version(source, versions), error)


def locate_data(data_by_case: Mapping[str, Any], fps: float | None) -> list[BatchCase]:
    """Return a case for each array or DataFrame. An invalid table fails alone, as an invalid file does."""
    cases, names = [], dict[str, str]()
    for name, data in data_by_case.items():
        require_type("each key of sources", name, str, "a case name")
        if not is_table_data(data):
            raise PhaselineError(
                f"sources must be a path or {{case: DataFrame or array}}; got {name!r}: {type(data).__name__}"
            )
        if not name.strip() or name.startswith(".") or not name.isprintable():
            raise PhaselineError(f"sources: the case name {name!r} cannot be a file name; rename it")
        if (other := names.setdefault(fold_name(name), name)) != name:
            raise PhaselineError(f"sources: {other!r} and {name!r} are the same case name; rename one")
        try:
            source = create_in_memory_source(data, name, fps)
        except PhaselineError as error:
            cases.append(BatchCase(Source(name, "table", (Path(name),)), False, None, str(error)))
            continue
        samples = source.table
        layout = repr((samples.times.tolist(), samples.duration, samples.missing, samples.columns))
        cases.append(BatchCase(source, False, compute_digest(layout, Blob(source.to_bytes()).digest)))
    return cases


def _read_file_head(path: Path) -> bytes:
    """Return the part of a remote file that `discover_sources` reads."""
    if is_case_sheet(path):
        return Url.from_mirror_path(path).read() or b""
    is_text = path.suffix.lower() in TEXT_SUFFIXES
    if ".phaseline" in path.parts or (not is_text and path.suffix[1:].strip("0123456789")):
        return b""
    head = Url.from_mirror_path(path).read(_HEAD_BYTES) or b""
    end = head.rfind(b"\n") if is_text and len(head) == _HEAD_BYTES else -1
    return head[: end - end % 2] if end > 0 else head  # Whole lines, and whole characters in UTF-16.


def _mirror_listing(url: Url, root: Path, versions: dict[Path, str | None]) -> Path:
    """Mirror remote files as truncated local files, so that `discover_sources` applies to them."""
    files = url.list_files()
    listed = {
        url.mirror_path / name: version for name, version in files.items() if name.count("/") <= _MAX_DEPTH
    }
    new_paths = [path for path in listed if path not in versions]
    versions |= listed
    with ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS) as pool:
        for path, content in zip(new_paths, pool.map(_read_file_head, new_paths), strict=True):
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            with (root / path).open("xb") as file:  # Fails where this disk takes two names for one.
                file.write(content)
    if (
        files and "" not in files and len(url.mirror_path.parts) > 2
    ):  # It may be one case of a data directory.
        with suppress(PhaselineError):
            _mirror_listing(Url.from_mirror_path(url.mirror_path.with_name("cases.csv")), root, versions)
    return root / url.mirror_path


def locate_cases(locations: Sequence[PathOrUrl], fps: float | None = None) -> list[BatchCase]:
    if any(_LIVE_SOURCE.match(os.fspath(url)) for url in locations):  # Its URL may hold a password.
        raise PhaselineError("predict reads recordings; for a camera or a stream, use `phaseline live`")
    resolved = [resolve_location(location) for location in locations]
    if len(paths := [location for location in resolved if isinstance(location, Path)]) == len(resolved):
        return [locate_source(source, error) for source, error in discover_sources(paths, fps).items()]
    versions: dict[Path, str | None] = {}
    cases = []
    with create_mirror_directory() as root:
        paths = [_mirror_listing(url, root, versions) if isinstance(url, Url) else url for url in resolved]
        for source, error in discover_sources(paths, fps).items():
            if not any(path.is_relative_to(root) for path in source.paths):
                cases.append(locate_source(source, error))
                continue
            relative_paths = tuple(Path(os.path.relpath(path, root)) for path in source.paths)
            if any(path.parts[0] == ".." for path in relative_paths):
                raise PhaselineError(f"case {source.case}: has parts both on remote storage and outside it")
            version = _compute_version(source, [versions.get(path) for path in relative_paths])
            remote_source = replace(source, paths=relative_paths)
            cases.append(BatchCase(remote_source, True, version, error and replace_mirror_paths(error, root)))
    return cases
