"""How large a table may be."""

MAX_BYTES = 256 * 2**20
MAX_UNPACKED_BYTES = 64 * 2**20
"""Of a workbook, which is many times slower to read than text."""
MAX_ROWS = 2_000_000
MAX_COLUMNS = 1_000
MAX_CELLS = 20_000_000
HEADER_ROWS = 50
"""The header is among this many rows from the top, not counting empty ones."""
