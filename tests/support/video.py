"""Encodes test video in many formats, with each frame's time drawn into its image."""

import io
from fractions import Fraction

import av
import numpy as np
from PIL import Image

from phaseline.core.source import Source
from phaseline.video import View, open_recording

VIEW = View(96, 64)
_ROWS, _COLUMNS = 4, 6
_OPTIONS = {
    "libx264": {"preset": "veryfast", "sc_threshold": "0", "b_strategy": "0"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:pools=none:frame-threads=1"},
    "libsvtav1": {"preset": "11", "svtav1-params": "lp=1"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8"},
    "mpeg2video": {"sc_threshold": "1000000000"},
}


def draw_time_code(time, size=(96, 64)):
    """Return an image of light and dark blocks that encode `time` in hundredths of a second, with noise."""
    hundredths = round(time * 100)
    blocks = (hundredths >> np.arange(_ROWS * _COLUMNS) & 1).reshape(_ROWS, _COLUMNS) * 120 + 70
    grey = np.asarray(Image.fromarray(blocks.astype(np.uint8)).resize(size, Image.Resampling.NEAREST))
    grain = np.random.default_rng(hundredths).integers(0, 24, grey.shape, np.uint8)
    return np.dstack([grey + grain] * 3)


def read_time_code(image):
    """Return the time that `draw_time_code` encoded in `image`."""
    blocks = np.asarray(Image.fromarray(image[..., 1]).resize((_COLUMNS, _ROWS), Image.Resampling.BOX))
    return int((blocks.ravel() > 140) @ (1 << np.arange(blocks.size))) / 100


def encode_video(
    path, seconds=6, rate=25, *, times=None, start=0, draw=draw_time_code, codec="libx264", **settings
):
    """Write a video. Other settings: `format`, `muxer` and `options` (dicts), `prepare(stream)`, `audio`,
    and attributes of the encoder."""
    rate = Fraction(rate)
    times = np.arange(round(seconds * rate)) / float(rate) if times is None else times
    options = _OPTIONS.get(codec, {}) | settings.pop("options", {})
    prepare, has_audio = settings.pop("prepare", lambda stream: None), settings.pop("audio", False)
    with (
        path.open("wb") as file,
        av.open(
            file, "w", settings.pop("format", None), container_options=settings.pop("muxer", {})
        ) as output,
    ):
        stream = output.add_stream(codec, rate, options)
        stream.cctx.height, stream.cctx.width = draw(times[0]).shape[:2]
        defaults = {"gop_size": 25, "thread_count": 1} | ({} if "x26" in codec else {"bit_rate": 400_000})
        for name, value in (defaults | settings).items():
            setattr(stream.cctx, name, value)
        prepare(stream)
        audio = output.add_stream("mp2", 32000, layout="mono") if has_audio else None
        sample_count = 0
        for time in times:
            frame = av.VideoFrame.from_ndarray(draw(time), "rgb24")
            frame.pts, frame.time_base = round((start + time) * rate), 1 / rate
            output.mux(stream.encode(frame))
            while audio and sample_count < time * 32000:
                silence = av.AudioFrame.from_ndarray(np.zeros((1, 1152), np.int16), "s16", "mono")
                silence.sample_rate, silence.pts, sample_count = (
                    32000,
                    start * 32000 + sample_count,
                    sample_count + 1152,
                )
                output.mux(audio.encode(silence))
        output.mux(stream.encode())
    return path


def decode_frames(path):
    with av.open(str(path)) as file:
        return zip(
            *[(frame.to_ndarray(format="rgb24"), frame.time) for frame in file.decode(video=0)], strict=True
        )


def remux_video(path, sources, edit_packet=lambda index, packet: packet, **open_options):
    """Concatenate the video packets of `sources`. `edit_packet` may modify each, or drop it with None."""
    with av.open(str(path), "w", **open_options) as output:
        index, shift = 0, 0
        for source in sources:
            with av.open(str(source)) as file:
                original = file.streams.video[0]
                stream = (
                    output.streams[0]
                    if output.streams
                    else output.add_stream_from_template(original, opaque=True)
                )
                packets = [packet for packet in file.demux(original) if packet.size]
                for packet in packets:
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                    if (packet := edit_packet(index, packet)) is not None:
                        output.mux(packet)
                    index += 1
                shift += original.duration
    return path


def wrap_in_dicom(path, video, syntax, fragment_count=1, **elements):
    """`video` is one stream's bytes, to be split into `fragment_count` fragments, or a list of them."""
    import pydicom

    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.SOPClassUID = pydicom.uid.VideoEndoscopicImageStorage
    dataset.SOPInstanceUID = "1.2.3"
    dataset.update(elements)
    dataset.PixelData = pydicom.encaps.encapsulate(
        video if isinstance(video, list) else [video], fragment_count
    )
    dataset["PixelData"].VR = "OB"
    dataset.save_as(path, enforce_file_format=True)
    return path


def encode_field_pictures(path, frame_count):
    """Write H.264 with each field in a separate packet, as interlaced cameras do and x264 cannot.

    Every fifth frame is a keyframe. Macroblocks are I_PCM, so the stream can be written bit by bit.
    """

    def encode_exp_golomb(value):
        return f"{value + 1:b}".zfill(2 * (value + 1).bit_length() - 1)

    def pack_bits(bits):
        return int(bits.ljust(-(-len(bits) // 8) * 8, "0"), 2).to_bytes(-(-len(bits) // 8))

    def build_nal_unit(header, body):
        return b"\0\0\0\1" + bytes([header]) + body

    # Main profile, 4-bit frame_num, output in decoding order, 6 by 2 macroblock pairs, fields allowed.
    sps = b"\x4d\x40\x1e" + pack_bits(
        "11"
        + encode_exp_golomb(2)
        + encode_exp_golomb(1)
        + "0"
        + encode_exp_golomb(5)
        + encode_exp_golomb(1)
        + "00100"
        + "1"
    )
    parameter_sets = build_nal_unit(0x67, sps) + build_nal_unit(0x68, pack_bits("1100111000111000" + "1"))
    with av.open(str(path), "w") as output:
        stream = output.add_mux_stream("h264", rate=25, width=96, height=64)
        for field_index in range(2 * frame_count):
            frame_index, is_bottom = divmod(field_index, 2)
            is_keyframe = field_index % 10 == 0
            luma = (draw_time_code(frame_index / 25)[is_bottom::2, :, 0] * (219 / 255) + 16).astype(np.uint8)
            bits = (
                f"1{encode_exp_golomb(7)}1{frame_index % 5:04b}1{is_bottom}"
                + (encode_exp_golomb(frame_index // 5) + "00" if is_keyframe else "0")
                + "1"
            )
            body = b""
            for block in luma.reshape(2, 16, 6, 16).swapaxes(1, 2).reshape(12, 256):
                body, bits = (
                    body + pack_bits(bits + encode_exp_golomb(25)) + block.tobytes() + b"\x80" * 128,
                    "",
                )
            packet = av.Packet(
                parameter_sets * is_keyframe + build_nal_unit(0x65 if is_keyframe else 0x61, body + b"\x80")
            )
            packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, 50), is_keyframe
            packet.pts = packet.dts = field_index
            output.mux(packet)
    return path


def encode_jpeg(image):
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "JPEG")
    return buffer.getvalue()


def open_video_paths(*paths, causal=False):
    return open_recording(Source("case", "video", paths), causal)


def read_images(recording, times, tolerance=0.0, view=VIEW):
    """Return the images of the frames selected for `times`, keyed by frame time."""
    planned = recording.plan(np.asarray(times, float), tolerance)
    return dict(recording.frames(np.unique(planned[~np.isnan(planned)]), view))


def read_all_images(recording, view=VIEW):
    return read_images(recording, np.arange(0, recording.duration, 0.5 / recording.rate), view=view)


def assert_frame_times(images, tolerance=0.006):
    assert images
    np.testing.assert_allclose(
        [read_time_code(image) for image in images.values()], list(images), atol=tolerance
    )
