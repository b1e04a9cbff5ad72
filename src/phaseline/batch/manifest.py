"""The manifest: a line of JSON for each case ever requested for an output directory."""

import json
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from phaseline.storage.destination import Destination

# No case's results have this suffix, and no label file does.
MANIFEST_NAME = "manifest.jsonl"

type Status = Literal["waiting", "done", "failed"]


class ManifestEntry(BaseModel):
    case: str
    status: Status
    reason: str | None = None
    source: str
    model: str
    refused: dict[str, str] = {}  # The reason, by source, for other recordings with this case name.


def read_manifest(out: Destination) -> dict[str, ManifestEntry]:
    entries = (
        ManifestEntry(**json.loads(line))
        for line in (out.read_previous_output(MANIFEST_NAME) or b"").splitlines()
    )
    return {entry.case: entry for entry in entries}


def format_manifest(entries: Iterable[ManifestEntry]) -> str:
    rows = (entry.model_dump(exclude=None if entry.refused else {"refused"}) for entry in entries)
    return "".join(json.dumps(row) + "\n" for row in rows)


def list_failures(entries: Iterable[ManifestEntry]) -> dict[str, str]:
    """Return the reason for each failed case and each refused source, sorted by case."""
    failures = {}
    for entry in entries:
        reasons = [entry.reason] if entry.status == "failed" else []
        if text := "; ".join(filter(None, dict.fromkeys([*reasons, *entry.refused.values()]))):
            failures[entry.case] = text
    return dict(sorted(failures.items()))


def _make_absolute(source: str) -> str:
    return source if "://" in source else str(Path(source).absolute())


def _source_exists(source: str) -> bool:
    return "://" in source or Path(source).exists()


def _merge_entry(current: ManifestEntry | None, update: ManifestEntry) -> ManifestEntry:
    """A line keeps naming the source of the stored results until other results replace them."""
    if current is None:
        return update
    is_other_source = current.source != update.source
    if update.status == "done":
        keeps_current = False
    elif update.refused:
        keeps_current = is_other_source or current.status == "done"
    else:
        keeps_current = is_other_source and current.status == "done"
    refused = dict(current.refused)
    refused.pop(source := _make_absolute(update.source), None)
    if update.reason and (update.refused or keeps_current):
        refused[source] = update.reason
    return (current if keeps_current else update).model_copy(update={"refused": refused})


class Manifest:
    """One run's unsaved changes to the manifest. Any thread may call `set_status`."""

    def __init__(self, out: Destination, model_digest: str) -> None:
        self._out, self._model_digest = out, model_digest
        self._updates = deque[ManifestEntry]()

    def set_status(
        self, case: str, source: str, status: Status, reason: str | None = None, is_refused: bool = False
    ) -> None:
        refused = {_make_absolute(source): reason} if reason and is_refused else {}
        self._updates.append(
            ManifestEntry(
                case=case,
                status=status,
                reason=reason,
                source=source,
                model=self._model_digest,
                refused=refused,
            )
        )

    def merge_updates(self) -> dict[str, ManifestEntry]:
        """Return the stored entries with this run's changes, to be written under the directory's lock."""
        entries = read_manifest(self._out)
        while self._updates:
            update = self._updates.popleft()
            entries[update.case] = _merge_entry(entries.get(update.case), update)
        for entry in [entry for entry in entries.values() if entry.refused]:
            # A refused file that has been renamed or removed is no longer a failure.
            entry.refused = {
                source: reason for source, reason in entry.refused.items() if _source_exists(source)
            }
            if entry.status == "failed" and not entry.refused and not _source_exists(entry.source):
                del entries[entry.case]
        return entries

    def save(self) -> None:
        with self._out.acquire_lock():
            self._out.write_files({MANIFEST_NAME: format_manifest(self.merge_updates().values())})
