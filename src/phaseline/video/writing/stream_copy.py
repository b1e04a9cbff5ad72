"""Stream copy: remuxes a recording's packets with the timestamps of its repaired timeline."""

from collections.abc import Callable, Sequence

import numpy as np
from av.container import OutputContainer
from av.video.stream import VideoStream

from phaseline.core.errors import PhaselineError
from phaseline.video.reading.container import open_video
from phaseline.video.reading.decoding import create_packet
from phaseline.video.reading.videofile import VideoFile
from phaseline.video.writing.muxing import TIME_BASE, TIMESCALE, ContainerFormat
from phaseline.video.writing.userdata import sanitize_extradata, strip_user_data

# Codecs that players expect in each container. Motion JPEG is excluded, as each frame may carry EXIF.
_COMMON_CODECS = {"av1", "h264", "hevc", "libdav1d", "mpeg2video", "mpeg4", "vp9"}
_CODECS = {"mp4": _COMMON_CODECS, "mkv": _COMMON_CODECS | {"vp8"}}


def get_stream_copy_error(files: Sequence[VideoFile], container: ContainerFormat) -> str | None:
    """Return the reason why `files` cannot be stream-copied into one correct file, or None."""
    parameter_sets = {
        (file.codec.name, sanitize_extradata(file.codec), file.size, file.pixel_aspect, file.orientation)
        for file in files
    }
    if len(parameter_sets) > 1 or any(file.index.packets.extradata for file in files):
        return "its codec settings change mid-stream"
    if files[0].codec.name not in _CODECS[container]:
        return f"its codec, {files[0].codec.name}, is not copied into {container.upper()}"
    for file in files:
        if file.index.lacks_pts:
            return "its file has no presentation timestamps"
        if file.codec.nal_length_size and b"".join(file.reader.read(0, 1)).startswith(b"\0\0\0\1"):
            return "its NAL unit format does not match its extradata"
        if len(file.frame_table.times) < len(file.index.packets):
            return "its file holds frames that are not shown"  # Trimmed frames must not be exported.
    return None


def _add_stream(output: OutputContainer, file: VideoFile) -> VideoStream:
    """Add a stream with the codec, colour, rotation and pixel aspect ratio of `file`, but no metadata."""
    with open_video(file.location) as (_, original):
        stream = output.add_stream_from_template(original, opaque=True)
    stream.time_base = TIME_BASE
    stream.cctx.extradata = sanitize_extradata(file.codec) or None
    if file.pixel_aspect:
        stream.cctx.sample_aspect_ratio = file.pixel_aspect
    if file.codec.name == "hevc" and output.format.name == "mp4":
        stream.cctx.codec_tag = "hvc1"  # Apple's players require this tag.
    return stream


def copy_packets(
    output: OutputContainer, files: Sequence[VideoFile], on_progress: Callable[[float], None]
) -> None:
    """Mux the packets of `files` into `output`. `on_progress` gets each packet's duration in seconds."""
    starts = np.cumsum([0, *(file.frame_table.duration for file in files)])
    file_times = [file.frame_table.times[np.argsort(file.index.packet_indices)] for file in files]
    times = np.concatenate([start + values for start, values in zip(starts, file_times, strict=False)])
    pts = np.round(times * TIMESCALE).astype(np.int64)
    sorted_pts = np.sort(pts)
    display_order = np.searchsorted(sorted_pts, pts)
    durations = np.diff(sorted_pts, append=round(starts[-1] * TIMESCALE))
    # The dts lag the pts by the maximum reorder depth.
    reorder_delay = int((np.arange(len(display_order)) - display_order).max())
    dts = np.concatenate([np.arange(-reorder_delay, 0) * durations[0], sorted_pts])
    stream, output_index = _add_stream(output, files[0]), 0
    for file in files:
        packets = file.index.packets
        for index, data in enumerate(file.reader.read(0, len(packets))):
            if not data:
                raise PhaselineError(f"{file.location.path}: could not be read to its end")
            packet = create_packet(strip_user_data(data, file.codec))
            packet.stream, packet.time_base = stream, TIME_BASE
            packet.is_keyframe = bool(packets.is_keyframe[index])
            packet.pts, packet.dts = int(pts[output_index]), int(dts[output_index])
            packet.duration = duration = int(durations[display_order[output_index]])
            output.mux(packet)
            on_progress(duration / TIMESCALE)
            output_index += 1
