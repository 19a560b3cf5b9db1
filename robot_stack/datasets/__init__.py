"""A study's data on disk: episodes, the log of changes, tables, and import and export.

Start with study.py. An episode is written by writer.py, which recorder.py feeds during a run, and is read
by episode.py. formats.py lists the dataset formats that can be imported and exported.
"""
