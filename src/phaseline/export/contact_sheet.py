"""Draws the thumbnails of an exported video on one image."""

import io
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from phaseline.export.text import format_time
from phaseline.video.writing.thumbnails import THUMBNAIL_SIZE, Thumbnail

_COLUMN_COUNT, _GAP, _CAPTION_HEIGHT, _HEADER_HEIGHT = 8, 8, 22, 64
_BACKGROUND, _TEXT_COLOR, _BOUNDARY_COLOR = "#30343a", "#f0f0f0", "#ffb020"
_INSTRUCTION = (
    "Frames as exported, with their time in the file. Look for faces, rooms and text. "
    "Outlined frames are next to blanked time. Frames between these are not shown."
)


def draw_contact_sheet(title: str, thumbnails: Sequence[Thumbnail]) -> bytes:
    """Return a JPEG image with `title` above a grid of `thumbnails`, which have equal sizes."""
    height, width = thumbnails[0].image.shape[:2]
    sheet_width = _COLUMN_COUNT * (THUMBNAIL_SIZE + _GAP) + _GAP
    cell_width, cell_height = max(width, THUMBNAIL_SIZE // 2) + _GAP, height + _CAPTION_HEIGHT + _GAP
    column_count = sheet_width // cell_width
    row_count = -(-len(thumbnails) // column_count)
    sheet = Image.new("RGB", (sheet_width, _HEADER_HEIGHT + row_count * cell_height), _BACKGROUND)
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    draw.text((_GAP, _GAP), title, _TEXT_COLOR, ImageFont.load_default(22))
    draw.text((_GAP, _GAP + 28), _INSTRUCTION, _TEXT_COLOR, font)
    for index, (time, image, kind) in enumerate(thumbnails):
        row, column = divmod(index, column_count)
        left, top = _GAP + column * cell_width, _HEADER_HEIGHT + row * cell_height
        sheet.paste(Image.fromarray(image), (left, top))
        color = _BOUNDARY_COLOR if kind == "boundary" else _TEXT_COLOR
        if kind == "boundary":
            draw.rectangle((left - 3, top - 3, left + width + 2, top + height + 2), outline=color, width=3)
        elif kind == "blanked":
            draw.text((left + width / 2, top + height / 2), "blanked", _TEXT_COLOR, font, "mm")
        draw.text((left, top + height + 3), format_time(time), color, font)
    sheet.save(buffer := io.BytesIO(), "JPEG", quality=85)
    return buffer.getvalue()
