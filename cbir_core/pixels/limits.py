"""The largest input that is read, and the checks that refuse more before memory is taken."""

from .errors import TooLarge

MIB = 2**20

MAX_FILE_BYTES = 2048 * MIB
MAX_HEADER_BYTES = 128 * MIB
MAX_FRAMES = 100_000
# The JPEG 2000 decoder holds four bytes per sample beside its input and its output, so the
# largest colour frame takes about 1.1 GB while it is decoded.
MAX_PIXELS = 8192 * 8192
MAX_FRAME_BYTES = 256 * MIB


def check_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise TooLarge(f"The file holds more than the limit of {MAX_FILE_BYTES // MIB:,} MiB")


def check_frame_count(count: int) -> None:
    if count > MAX_FRAMES:
        raise TooLarge(f"The image has {count:,} frames; the limit is {MAX_FRAMES:,}")


def check_frame_size(rows: int, columns: int, *, bits_per_pixel: int) -> None:
    size = f"{columns:,} × {rows:,} pixels"
    if rows * columns > MAX_PIXELS:
        raise TooLarge(f"The image has {size}; the limit is {MAX_PIXELS:,} pixels")
    if rows * columns * bits_per_pixel > 8 * MAX_FRAME_BYTES:
        raise TooLarge(
            f"The image has {size} of {bits_per_pixel} bits; "
            f"the limit is {MAX_FRAME_BYTES // MIB} MiB a frame"
        )
