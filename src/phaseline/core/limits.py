"""Input size limits, which the manual also states."""

MAX_SECONDS = 48 * 3600.0
MAX_PIXELS = 8192 * 4320
MAX_LABELS = 2000
MAX_LABEL_FILE_BYTES = 512 * 2**20
MAX_RATE = 60.0
