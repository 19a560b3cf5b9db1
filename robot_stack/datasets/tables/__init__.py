"""Reads users' tables: CSV, TSV, xlsx, xls and ods. Start with reader.py."""

from robot_stack.datasets.tables.reader import read_table
from robot_stack.datasets.tables.table import Table

__all__ = ["Table", "read_table"]
