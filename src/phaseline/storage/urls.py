"""Files at URLs, through fsspec, which is imported on first use.

Readers need local files, so each URL has a relative mirror path: s3://bucket/a.mp4 is s3/bucket/a.mp4.
"""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.progress import log_message, track_progress
from phaseline.storage.scratch import create_scratch_directory

PathOrUrl = str | PathLike[str]

_URL_PATTERN = re.compile(r"[a-z][a-z0-9+.-]+://")
_CREDENTIALS_PATTERN = re.compile(r"://[^/]*:(?!\d+/)[^@]*@|(https?|ray)://([^/]*@|.*\?)", re.I)
_SECRET_NAME_PATTERN = re.compile(r"(AWS|AZURE|FSSPEC)_.*(KEY|SECRET|TOKEN|PASSWORD)")
_VERSION_KEYS = ("ETag", "etag", "mtime", "LastModified", "last_modified", "created")  # By preference.


def reject_credentials(url: str) -> None:
    if _CREDENTIALS_PATTERN.search(url):
        raise PhaselineError(
            "an address holds a password, key or token, which would end up in logs; "
            "give it in the environment instead"
        )


def _parse_file_url(url: str) -> Path:
    """`#` and `?` belong to the file's name. A host that is not this machine is a UNC path on Windows."""
    from urllib.request import url2pathname

    escaped_url = url.replace("#", "%23").replace("?", "%3F")
    try:
        path = url2pathname(escaped_url, require_scheme=True)
    except OSError, ValueError:
        path = unquote(url[7:], errors="surrogateescape")
        if not re.match(r"[A-Za-z]:|\.", path) and not Path(path.partition("/")[0]).exists():
            raise PhaselineError(
                f"{url}: names another host; mount its share and give the path, or write file:///PATH"
            ) from None
    if os.name != "nt" and re.match(r"/?[A-Za-z][:|][/\\]", path) and not Path(path[:3]).exists():
        raise PhaselineError(f"{url}: is a path on a Windows drive; give the file's path on this machine")
    return Path(path)


def resolve_location(location: PathOrUrl) -> Path | Url:
    text = os.fspath(location)
    reject_credentials(text)
    if text[:6].lower() == "file:/":
        return _parse_file_url(text)
    return Url(text) if _URL_PATTERN.match(text) else Path(text)


def is_safe_relative_path(name: str) -> bool:
    """Return whether `name` is a valid relative path that cannot escape its directory."""
    return "\\" not in name and not {"", ".", ".."} & set(name.split("/"))


class Url:
    def __init__(self, text: str) -> None:
        self._protocol, _, path = text.partition("://")
        self._path = path.strip("/")
        if not is_safe_relative_path(self._path):
            raise PhaselineError(f"{text}: has a part that is empty, '.' or '..'")

    @classmethod
    def from_mirror_path(cls, mirror_path: Path) -> Url:
        protocol, *rest = mirror_path.parts
        return cls(f"{protocol}://{'/'.join(rest)}")

    @property
    def mirror_path(self) -> Path:
        return Path(self._protocol, self._path)

    def __str__(self) -> str:
        return f"{self._protocol}://{self._path}"

    def __truediv__(self, name: str) -> Url:
        return Url(f"{self}/{name}")

    @contextmanager
    def _open_filesystem(self) -> Iterator[tuple[Any, str]]:
        """Yield the fsspec file system and the path in it. Converts any error to a `PhaselineError`."""
        try:
            from fsspec import url_to_fs

            yield url_to_fs(str(self), use_listings_cache=False)
        except ImportError as error:
            hint = 'pip install ".[s3]" installs the S3 dependencies'
            raise PhaselineError(f"{self}: {describe_error(error).rstrip('.')}; {hint}") from None
        except FileNotFoundError:
            raise PhaselineError(f"{self}: no such file, directory or bucket") from None
        except Exception as error:  # Back ends such as botocore and aiohttp share no base exception.
            cause = describe_error(error)
            for name, value in os.environ.items():
                if _SECRET_NAME_PATTERN.match(name) and len(value) > 5:
                    cause = cause.replace(value, f"[{name}]")
            raise PhaselineError(f"{self}: {cause}") from None

    def list_files(self) -> dict[str, str | None]:
        """Return the version of each file below this URL by relative path, or of this file itself as "".

        A version changes with the content; it is None if the storage has none. A missing URL has no files.
        """
        with self._open_filesystem() as (filesystem, path):
            try:
                root_info = filesystem.info(path)
            except FileNotFoundError:
                return {}
            entries = {path: root_info} if root_info["type"] == "file" else filesystem.find(path, detail=True)
        files = {}
        for full_path, info in entries.items():
            name = full_path.removeprefix(path).removeprefix("/")
            if info["type"] == "file" and (is_safe_relative_path(name) or info is root_info):
                version = next((info[key] for key in _VERSION_KEYS if info.get(key)), None)
                files[name] = version and f"{info['size']} {version}"
            elif info["size"] and info["type"] != "directory":
                log_message(
                    f"warning: {self}/{name}: is skipped, as it is not a valid file name", always=True
                )
        # Some tools mark a directory with an empty object of the same name.
        directories = {parent.as_posix() for name in files for parent in Path(name).parents}
        return {name: version for name, version in files.items() if name not in directories}

    def read(self, max_bytes: int | None = None) -> bytes | None:
        """Return the content, or its first `max_bytes` bytes, or None if the file does not exist."""
        with self._open_filesystem() as (filesystem, path):
            try:
                if max_bytes is None or filesystem.size(path) <= max_bytes:
                    return filesystem.cat_file(path)
                return filesystem.cat_file(path, start=0, end=max_bytes)
            except FileNotFoundError:
                return None

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Open the file for seeking and reading. Each read is one range request."""
        with (
            self._open_filesystem() as (filesystem, path),
            filesystem.open(path, "rb", cache_type="none") as file,
        ):
            yield file

    def download(self, root: Path) -> Path:
        (target := root / self.mirror_path).parent.mkdir(parents=True, exist_ok=True)
        with self._open_filesystem() as (filesystem, path):
            filesystem.get_file(path, str(target))
        return target

    def write(self, data: bytes) -> None:
        """Replace the file atomically. Object stores, which fsspec drives asynchronously, need no rename."""
        with self._open_filesystem() as (filesystem, path):
            if filesystem.async_impl:
                filesystem.pipe_file(path, data)
                return
            directory = path.rpartition("/")[0]
            filesystem.makedirs(directory, exist_ok=True)
            filesystem.pipe_file(temporary_path := f"{directory}/.{secrets.token_hex(8)}.part", data)
            filesystem.mv(temporary_path, path)


def is_inside_directory(location: PathOrUrl, directory: PathOrUrl) -> bool:
    inner, outer = (
        p.mirror_path if isinstance(p, Url) else p.resolve()
        for p in map(resolve_location, (location, directory))
    )
    return inner.is_relative_to(outer)


def is_same_location(first: PathOrUrl, second: PathOrUrl) -> bool:
    return is_inside_directory(first, second) and is_inside_directory(second, first)


def replace_mirror_paths(text: str, root: Path) -> str:
    """Replace the mirror paths under `root` in `text` with their URLs."""
    return re.sub(re.escape(f"{root}{os.sep}") + r"([^/\\]+)[/\\]", r"\1://", text)


@contextmanager
def create_mirror_directory() -> Iterator[Path]:
    """Yield a temporary root for mirror paths. Error messages name the corresponding URLs."""
    with create_scratch_directory() as root:
        try:
            yield root
        except (PhaselineError, OSError) as error:
            raise PhaselineError(replace_mirror_paths(describe_error(error), root)) from None


@contextmanager
def open_input_directory(location: PathOrUrl) -> Iterator[Path]:
    """Yield the directory `location` or, for a URL, a temporary local copy."""
    directory = resolve_location(location)
    if isinstance(directory, Path):
        yield directory
        return
    with create_mirror_directory() as root:
        names = directory.list_files()
        with track_progress(f"Fetching {directory}", len(names)) as advance:
            for name in names:
                (directory / name).download(root)
                advance(1)
        yield root / directory.mirror_path
