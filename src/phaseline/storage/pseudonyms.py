"""Keyed pseudonyms for the names of cases and people, shared by `export` and `report`.

A pseudonym is a truncated HMAC-SHA256 of the name. The random key and the table that maps pseudonyms back to
names are in a private directory of the user's, outside the cache and outside every output directory.
"""

import csv
import hmac
import os
import secrets
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_data_path

from phaseline.core.errors import PhaselineError, describe_error
from phaseline.storage.files import write_atomic

_KEY_BYTES = 32
_PSEUDONYM_DIGITS = 10  # 40 bits: 10,000 names collide with probability 5e-5.


def get_key_directory() -> Path:
    """Return `PHASELINE_KEY_DIRECTORY`, or the default in the user's data directory."""
    default = user_data_path("phaseline", appauthor=False) / "pseudonyms"
    return Path(os.environ.get("PHASELINE_KEY_DIRECTORY") or default).expanduser()


class Pseudonymizer:
    """Assigns pseudonyms that are stable for as long as the key file is kept. Creates the key on first use.

    Args:
        output_directory: Where the pseudonymized output will be written.

    Attributes:
        table_path: The CSV file with the columns `pseudonym` and `name`.

    Raises:
        PhaselineError: The key directory is inside `output_directory`, or the key is unreadable or corrupt.
    """

    def __init__(self, output_directory: Path) -> None:
        directory = get_key_directory()
        if directory.resolve().is_relative_to(output_directory.resolve()):
            raise PhaselineError(
                f"{output_directory}: would contain the pseudonym key in {directory}; "
                "choose another --out, or set PHASELINE_KEY_DIRECTORY"
            )
        self.table_path, key_path = directory / "pseudonyms.csv", directory / "secret.key"
        self._lock = FileLock(directory / ".lock")
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._lock:
                if not key_path.exists():
                    write_atomic(key_path, secrets.token_bytes(_KEY_BYTES))
                    key_path.chmod(0o600)
                self._key = key_path.read_bytes()
        except OSError as error:
            raise PhaselineError(
                f"{describe_error(error)}; set PHASELINE_KEY_DIRECTORY to a writable directory for the key"
            ) from None
        if len(self._key) != _KEY_BYTES:
            raise PhaselineError(
                f"{key_path}: has {len(self._key)} bytes, but a pseudonym key has {_KEY_BYTES}; restore it "
                "from a backup, or delete it to start over with different pseudonyms"
            )

    def assign_pseudonyms(self, kind: str, names: Iterable[str]) -> dict[str, str]:
        """Compute pseudonyms, and append the new ones to the table at `table_path`.

        Args:
            kind: The pseudonym's prefix, such as `case` or `surgeon`.
            names: The names to replace. Letter case, spacing and Unicode form are ignored.

        Returns:
            The pseudonym by name, such as `{"op1": "case-3f9a2c71d0"}`.
        """
        pseudonyms = {name: self._compute_pseudonym(kind, name) for name in names}
        with self._lock:
            self.table_path.touch(mode=0o600)
            with self.table_path.open("r+", encoding="utf-8", errors="replace", newline="") as file:
                recorded = file.read()
                known = {line.partition(",")[0] for line in recorded.splitlines()}
                rows = [] if recorded else [("pseudonym", "name")]
                # The apostrophe keeps a spreadsheet from evaluating a name as a formula.
                rows += [
                    (pseudonym, "'" * name.lstrip().startswith(("=", "+", "-", "@")) + name)
                    for name, pseudonym in pseudonyms.items()
                    if pseudonym not in known
                ]
                csv.writer(file).writerows(rows)
        return pseudonyms

    def _compute_pseudonym(self, kind: str, name: str) -> str:
        normalized = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
        message = f"{kind}\0{normalized}".encode(errors="surrogatepass")
        return f"{kind}-{hmac.digest(self._key, message, 'sha256').hex()[:_PSEUDONYM_DIGITS]}"
