"""Draws a board as a PDF or a PNG at true scale, with its parameters and a ruler."""

import struct
import zlib
from dataclasses import dataclass

import cv2
import numpy as np

from robot_stack.robot.board import Board
from robot_stack.vision.calibration.boards import flags_of, markers_of

Box = tuple[float, float, float, float]
"""Left, top, width and height, in millimetres from the page's top left corner."""

COMMON_PAGE_MM = (210.0, 279.4)
"""As wide as A4 and as tall as Letter, so that it fits both."""

_MARGIN_MM = 10
_FOOTER_MM = 28
_RULER_MM = 100
_TEXT_MM = 3.2
_POINTS_PER_MM = 72 / 25.4
_PIXELS_PER_MM = 10


@dataclass(frozen=True)
class Page:
    size_mm: tuple[float, float]
    boxes: list[Box]
    """Everything black but the text."""
    lines: list[tuple[float, float, str]]
    """The left end of each line's baseline, and its text."""

    @property
    def fits_a4_and_letter(self) -> bool:
        return sorted(self.size_mm) == sorted(COMMON_PAGE_MM)


def lay_out(board: Board) -> Page:
    width, height = board.columns * board.square_m * 1000, board.rows * board.square_m * 1000
    needed = (width + 2 * _MARGIN_MM, height + 2 * _MARGIN_MM + _FOOTER_MM)
    sizes = (COMMON_PAGE_MM, COMMON_PAGE_MM[::-1], (max(needed[0], COMMON_PAGE_MM[0]), needed[1]))
    size = next(size for size in sizes if size[0] >= needed[0] and size[1] >= needed[1])
    left, top = round((size[0] - width) / 2), round((size[1] - height - _FOOTER_MM) / 2)
    boxes = [(left + x, top + y, across, down) for x, y, across, down in _pattern(board)]

    left, top = min(left, round(size[0] / 2) - 75), round(top + height) + 14
    boxes.append((left, top, _RULER_MM, 0.3))
    boxes += [(left + x - 0.1, top - 2, 0.2, 2.3) for x in range(0, _RULER_MM + 1, 10)]
    lines = [
        (left + _RULER_MM + 3.0, top + 0.3, f"{_RULER_MM} mm"),
        (left, top + 7, "Print at 100% (actual size), check the ruler, and glue the page to a flat card."),
        (left, top + 12, flags_of(board)),
    ]
    return Page(size, boxes, lines)


def to_pdf(page: Page) -> bytes:
    """The file has no date and no compression, so the same board always gives the same bytes."""
    width, height = page.size_mm
    drawing = "\n".join(
        [
            f"{_POINTS_PER_MM:.6f} 0 0 {_POINTS_PER_MM:.6f} 0 0 cm",
            *(f"{x:.3f} {height - y - h:.3f} {w:.3f} {h:.3f} re" for x, y, w, h in page.boxes),
            "f",  # Filled as one shape, the boxes show no seams.
            *(f"BT /F {_TEXT_MM} Tf {x:.3f} {height - y:.3f} Td ({text}) Tj ET" for x, y, text in page.lines),
        ]
    )
    objects = (
        "<< /Type /Catalog /Pages 2 0 R /ViewerPreferences << /PrintScaling /None >> >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 {width * _POINTS_PER_MM:.3f} "
        f"{height * _POINTS_PER_MM:.3f}] /Contents 4 0 R /Resources << /Font << /F 5 0 R >> >> >>",
        f"<< /Length {len(drawing)} >>\nstream\n{drawing}\nendstream",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    )
    # The NUL tells git that the file is binary: a changed line ending would break the offsets.
    body, index = "%PDF-1.6\n%\xe2\xe3\xcf\xd3\0\n", "0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        index += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    count = len(objects) + 1
    trailer = f"trailer\n<< /Size {count} /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF\n"
    return f"{body}xref\n0 {count}\n{index}{trailer}".encode("latin-1")


def to_png(page: Page) -> bytes:
    """The file states its resolution, 254 dots an inch, so that it prints at true scale."""

    def dots(*lengths_mm: float) -> list[int]:
        return [round(length * _PIXELS_PER_MM + 1e-6) for length in lengths_mm]

    pixels = np.full(dots(*page.size_mm[::-1]), 255, np.uint8)
    for x, y, width, height in page.boxes:
        left, top, right, bottom = dots(x, y, x + width, y + height)
        pixels[top:bottom, left:right] = 0
    for x, y, text in page.lines:
        cv2.putText(pixels, text, dots(x, y), cv2.FONT_HERSHEY_SIMPLEX, 1.0, (0,), 2, cv2.LINE_AA)
    png = cv2.imencode(".png", pixels, [cv2.IMWRITE_PNG_COMPRESSION, 6])[1].tobytes()
    density = b"pHYs" + struct.pack(">IIB", _PIXELS_PER_MM * 1000, _PIXELS_PER_MM * 1000, 1)
    chunk = struct.pack(">I", len(density) - 4) + density + struct.pack(">I", zlib.crc32(density))
    header_end = 33
    return png[:header_end] + chunk + png[header_end:]


def _pattern(board: Board) -> list[Box]:
    """OpenCV's layout: the top left square is black, and markers count along the rows."""
    markers, square, marker = markers_of(board.dictionary), board.square_m * 1000, board.marker_m * 1000
    cells = markers.markerSize + 2
    cell, inset = marker / cells, (square - marker) / 2
    boxes: list[Box] = []
    for index, (row, column) in enumerate(np.ndindex(board.rows, board.columns)):
        left, top = column * square, row * square
        if (row + column) % 2 == 0:
            boxes.append((left, top, square, square))
            continue
        black = np.argwhere(markers.generateImageMarker(index // 2, cells) == 0).tolist()
        boxes += [(left + inset + x * cell, top + inset + y * cell, cell, cell) for y, x in black]
    return boxes
