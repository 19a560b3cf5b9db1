"""Reads the tables that people bring: CSV, TSV and xlsx."""

from robot_stack.datasets.tables.reader import read_table
from robot_stack.datasets.tables.table import Table

__all__ = ["Table", "read_table"]
