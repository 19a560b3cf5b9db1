"""A ChArUco board or a plain chessboard, as plain data."""

from robot_stack.core.records import Record

NO_MARKERS = "none"


class Board(Record):
    columns: int
    rows: int
    square_m: float
    marker_m: float
    dictionary: str
    """OpenCV's name for it, such as DICT_4X4_50, or `NO_MARKERS`."""

    @property
    def has_markers(self) -> bool:
        return self.dictionary != NO_MARKERS
