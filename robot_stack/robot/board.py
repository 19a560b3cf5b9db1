"""A ChArUco calibration board, as plain data."""

from robot_stack.core.records import Record


class Board(Record):
    columns: int
    rows: int
    square_m: float
    marker_m: float
    dictionary: str
    """OpenCV's name for it, such as DICT_4X4_50."""
