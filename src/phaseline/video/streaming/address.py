"""Parses feed addresses, and names them without their credentials."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from phaseline.core.errors import PhaselineError
from phaseline.video.streaming.relay import open_relay

_ADDRESS_FORMS = "rtsp://HOST/PATH, tcp://HOST:PORT, udp://HOST:PORT, /dev/videoN or device:NAME"
# Each platform's capture driver, and the prefix that it requires before a device name.
_DRIVERS = {"win32": ("dshow", "video="), "darwin": ("avfoundation", "")}
# AVFoundation opens a device only at a rate that it lists exactly, and few list FFmpeg's default of 29.97.
_AVFOUNDATION_RATES = ("30", "60", "25", "50", "30000/1001", "60000/1001", "24", "15")


@dataclass(frozen=True)
class FeedAddress:
    """Only `name` may be displayed: cameras take passwords before the host, in the path and in the query."""

    name: str
    format: str
    target: str = field(repr=False)
    options: dict[str, str] = field(default_factory=dict, repr=False)

    def get_options(self, failure_count: int) -> dict[str, str]:
        """Return the demuxer options to try after `failure_count` failed attempts."""
        if self.format != "avfoundation":
            return self.options
        return self.options | {"framerate": _AVFOUNDATION_RATES[failure_count % len(_AVFOUNDATION_RATES)]}

    @contextmanager
    def open_target(self, timeout: float) -> Iterator[str]:
        """Yield the URL or device for FFmpeg to open, valid for one connection."""
        if self.format != "rtsp":
            yield self.target
            return
        url = urlsplit(self.name)
        login, at, rest = self.target.removeprefix("rtsp://").rpartition("@")
        with open_relay(url.hostname or "", url.port or 554, timeout) as relay_address:
            yield f"rtsp://{login}{at}{relay_address}{rest[len(url.netloc) :]}"


def is_feed(text: str) -> bool:
    """Return whether `text` is meant as a feed, even if mistyped: a file error would print its password."""
    if re.match(r"\s*(device:|/dev/video|/dev/v4l/|[a-z][a-z0-9+]+:/)", text, re.I):
        return True
    return bool(re.search(r":.*@|://", text)) and not Path(text[:250]).exists()


def parse_address(text: str) -> FeedAddress:
    text = text.strip()
    if text.startswith(("device:", "/dev/video", "/dev/v4l/")):
        driver, prefix = _DRIVERS.get(sys.platform, ("v4l2", ""))
        device = text.removeprefix("device:")
        device = f"/dev/video{device}" if driver == "v4l2" and device.isdigit() else device
        return FeedAddress(device, driver, prefix + device)

    scheme, _, rest = text.partition("://")
    scheme = scheme.lower()
    if scheme not in ("rtsp", "tcp", "udp"):
        raise PhaselineError(f"the feed's address has an unsupported scheme; give {_ADDRESS_FORMS}")
    # Otherwise part of the password would be parsed as the host, and be resolved and displayed.
    if re.search(r"[/?#].*@", rest):
        raise PhaselineError(
            "the feed's address is ambiguous: write / ? # in a password as %2F %3F %23, a later @ as %40"
        )
    try:
        url = urlsplit(f"//{rest.rpartition('@')[2]}")
        is_complete = url.hostname and (url.port or scheme == "rtsp")
    except ValueError:
        is_complete = False
    if not is_complete:
        raise PhaselineError(f"the feed's address lacks a valid host or port; give {_ADDRESS_FORMS}")
    options = {
        # Over TCP, the server cannot make the client listen for, or send to, any other address.
        "rtsp": {"protocol_whitelist": "tcp", "rtsp_transport": "tcp", "allowed_media_types": "video"},
        "tcp": {"protocol_whitelist": "tcp"},
        "udp": {"protocol_whitelist": "udp", "overrun_nonfatal": "1"},
    }[scheme]
    if scheme != "rtsp":
        options["merge_pmt_versions"] = "1"  # Follow the video when a restarted encoder changes its PID.
    format_name = "rtsp" if scheme == "rtsp" else "mpegts"
    return FeedAddress(f"{scheme}://{url.netloc}", format_name, f"{scheme}://{rest}", options)
