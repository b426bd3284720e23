"""Images for the edges tests, and what their edge maps should be."""
import io
import struct
import zlib

import numpy as np
from PIL import Image


def picture(width, height, seed=0):
    """RGBA: coloured squares under a little noise, for edges of all sizes."""
    random = np.random.default_rng(seed)
    squares = random.integers(0, 240, (height // 8 + 1, width // 8 + 1, 4))
    pixels = squares.repeat(8, 0).repeat(8, 1)[:height, :width]
    pixels = pixels + random.integers(0, 16, pixels.shape)
    return Image.fromarray(pixels.astype(np.uint8))


def encoded(image, kind="PNG", **options):
    data = io.BytesIO()
    image.save(data, kind, **options)
    return data.getvalue()


def chunk(kind, data):
    return (struct.pack(">I", len(data)) + kind + data
            + struct.pack(">I", zlib.crc32(kind + data)))


def with_chunk(png, kind, data, before):
    at = png.index(before) - 4
    return png[:at] + chunk(kind, data) + png[at:]


def png_by_hand(width, height, depth, colour_type, rows, interlaced=False):
    """For what Pillow does not write, such as headers that lie."""
    head = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0,
                       interlaced)
    data = zlib.compress(b"".join(b"\0" + bytes(row) for row in rows))
    return (b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", data)
            + chunk(b"IEND", b""))


def png_16_bit(image):
    """The image is the high bytes, and its inverse the low ones."""
    high = np.asarray(image).astype(np.uint16)
    rows = (high << 8 | 255 - high).astype(">u2")
    colour_type = {"L": 0, "RGB": 2, "RGBA": 6}[image.mode]
    return png_by_hand(*image.size, 16, colour_type, rows)


def png_interlaced(image):
    """Adam7, of an RGB image. A pass is its first x and y, and their steps."""
    passes = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4),
              (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]
    pixels = np.asarray(image)
    rows = [row.tobytes() for x, y, x_step, y_step in passes
            for row in pixels[y::y_step, x::x_step] if row.size]
    return png_by_hand(*image.size, 8, 2, rows, interlaced=True)


def tiff_with_orientation(orientation, order="<", as_long=False):
    """EXIF data as a PNG holds it. Its thumbnail lies upside down."""
    def directory(value, next_directory):
        layout, kind = ("HHHIII", 4) if as_long else ("HHHIH2xI", 3)
        return struct.pack(order + layout, 1, 0x112, kind, 1, value,
                           next_directory)

    head = b"II" if order == "<" else b"MM"
    head += struct.pack(order + "HI", 42, 8)
    return head + directory(orientation, 26) + directory(3, 0)


def with_app1(jpeg, data):
    marker = b"\xff\xe1" + struct.pack(">H", len(data) + 2)
    return jpeg[:2] + marker + data + jpeg[2:]


def without_huffman_tables(jpeg):
    """As webcams send frames: the standard tables are implied."""
    first, scan = jpeg.index(b"\xff\xc4"), jpeg.index(b"\xff\xda")
    return jpeg[:first] + jpeg[scan:]


def correlate(image, weights):
    padded = np.pad(image, len(weights) // 2, mode="edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, weights.shape)
    return (windows * weights).sum(axis=(2, 3))


def edge_map(image):
    rgba = np.asarray(image.convert("RGBA")).astype(np.int64)
    luma = (rgba[..., :3] @ [77, 150, 29] + 128) >> 8
    opacity = rgba[..., 3] / 255
    grey = np.rint(luma * opacity + 128 * (1 - opacity)).astype(np.int64)
    binomial = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1])
    blurred = (correlate(grey, binomial) + 128) >> 8
    sobel = np.outer([1, 2, 1], [-1, 0, 1])
    squares = correlate(blurred, sobel)**2 + correlate(blurred, sobel.T)**2
    return np.minimum(np.sqrt(squares), 255).astype(np.uint8)
