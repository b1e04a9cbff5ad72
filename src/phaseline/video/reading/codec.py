"""The codec parameters needed to create a decoder and to check packets without decoding them."""

from collections.abc import Iterator

from av import CodecContext
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from phaseline.video.reading.container import MAX_PIXELS_OPTION

HEADER_BYTES = 8
_START_CODE = b"\0\0\1"
_ZERO_RUN = bytes(16)
_NON_VCL_TYPES = (6, 9)  # H.264 SEI and access unit delimiter.
_COPIED_PARAMETERS = ("width", "height", "codec_tag", "bits_per_coded_sample", "colorspace", "color_range")
_NONZERO_HEADER_CODECS = {
    "av1",
    "h264",
    "hevc",
    "libdav1d",
    "mjpeg",
    "mpeg2video",
    "mpeg4",
    "prores",
    "vp8",
    "vp9",
}
_PROGRESSIVE = 1  # FFmpeg's field orders above this one are interlaced.


class CodecInfo:
    def __init__(self, stream: VideoStream) -> None:
        context = stream.cctx
        self.name = context.name
        self.extradata = context.extradata or b""
        self.has_b_frames = context.has_b_frames
        # Interlaced H.264 may store each field of a frame in a separate packet.
        self.has_field_packets = self.name == "h264" and context.field_order > _PROGRESSIVE
        self._parameters = {name: getattr(context, name) for name in _COPIED_PARAMETERS}
        self._pixel_format = context.pix_fmt
        # NAL units are length-prefixed in MP4 and Matroska, and follow an Annex B start code elsewhere.
        offset = {"h264": 4, "hevc": 21}.get(self.name, len(self.extradata))
        is_length_prefixed = self.extradata[:1] == b"\1" and offset < len(self.extradata)
        self.nal_length_size = (self.extradata[offset] & 3) + 1 if is_length_prefixed else 0

    @property
    def can_skip(self) -> bool:
        """Whether every packet yields a frame, so that non-reference frames can be skipped."""
        return self.name in ("h264", "hevc", "mpeg2video") and not self.has_field_packets

    def create_decoder(self, extradata: bytes) -> VideoCodecContext:
        """Return a new decoder, so that its output never depends on what was decoded before."""
        decoder = CodecContext.create(self.name, "r")
        assert isinstance(decoder, VideoCodecContext)
        for name, value in self._parameters.items():
            setattr(decoder, name, value)
        if self._pixel_format:
            decoder.pix_fmt = self._pixel_format
        decoder.extradata = extradata or None
        decoder.thread_count = 1  # Threaded decoders report errors late or not at all.
        # H.264 flags concealed frames, and with "explode" would reject a valid open GOP. Without "strict"
        # it detects the reorder depth by dropping a frame.
        checks = {"strict": "strict"} if self.name == "h264" else {"err_detect": "crccheck+explode"}
        decoder.options = {**MAX_PIXELS_OPTION, **checks}
        return decoder

    def is_header_corrupt(self, header: bytes, size: int) -> bool:
        """Return whether `header`, the first bytes of a packet of `size` bytes, was overwritten."""
        if self.nal_length_size and not header.startswith(_START_CODE):
            return not 0 < int.from_bytes(header[: self.nal_length_size]) <= size - self.nal_length_size
        return self.name in _NONZERO_HEADER_CODECS and header == bytes(HEADER_BYTES)

    def has_zero_run(self, data: bytes) -> bool:
        """Return whether a NAL unit has a run of zeros. H.264 and HEVC forbid it, yet often decode it."""
        if self.name not in ("h264", "hevc") or _ZERO_RUN not in data:
            return False
        return any(_ZERO_RUN in data[start:stop].rstrip(b"\0") for start, stop in self.find_nal_units(data))

    def is_disposable(self, data: bytes) -> bool:
        """Return whether an H.264 packet holds only a non-reference picture.

        The decoder could skip these itself, but would then not report packets that it cannot parse.
        """
        headers = (data[start] for start, stop in self.find_nal_units(data) if start < stop)
        return next((header for header in headers if header & 0x1F not in _NON_VCL_TYPES), None) == 1

    def find_nal_units(self, data: bytes) -> Iterator[tuple[int, int]]:
        """Yield the start and stop offset of each NAL unit in an H.264 or HEVC packet."""
        stop = 0 if self.nal_length_size else data.find(_START_CODE)
        while 0 <= stop < len(data):
            start = stop + (self.nal_length_size or len(_START_CODE))
            if self.nal_length_size:
                stop = start + int.from_bytes(data[stop:start])
            else:
                stop = data.find(_START_CODE, start)
            yield start, stop if 0 <= stop < len(data) else len(data)
