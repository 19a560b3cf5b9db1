"""Writes results as HTML pages, charts, videos and tables for a paper. It computes no metric itself.

Start with writer.py, which writes a study's report. The other commands' pages and charts each have a module
here too, such as audit.py and probe.py.
"""
