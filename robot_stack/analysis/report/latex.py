"""Writes tables as LaTeX that fits a paper's page, and needs no package but booktabs."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from robot_stack.analysis.report.formats import LINE_BREAKS
from robot_stack.analysis.report.tables import ReportTable

WIDTH_PT = 397
"""The text of a CoRL or NeurIPS page. Both columns of an IEEE page are wider."""

_EM_PT = 9.3
"""Of `\\footnotesize` in those styles, or a little more."""
_COLUMN_GAP_PT = 8
_LABEL_LETTERS = 18
_FIGURE_LETTERS = 13
_HEADING_LETTERS = 10
_ESCAPES = str.maketrans(
    {
        **{letter: f"\\{letter}" for letter in "&%$#_{}"},
        **{letter: f"{{{letter}}}" for letter in "[]*-`"},  # Special after a row's end, or when doubled.
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "↓": r"$\downarrow$",
        "↑": r"$\uparrow$",
        "†": r"$^\dagger$",
        "‡": r"$^\ddagger$",
    }
)

_Column = list[list[str]]
"""The lines of its heading, and then of each of its cells."""


def as_latex(tables: Iterable[ReportTable], caveats: Sequence[str]) -> bytes:
    lines, cautions = [r"% These tables need \usepackage{booktabs}."], " ".join(caveats)
    for table in tables:
        caption = f"{table.title}. {table.note} {cautions * (table.name in ('results', 'comparisons'))}"
        lines += [
            "",
            r"\begin{table*}",
            rf"  \centering\footnotesize\setlength{{\tabcolsep}}{{{_COLUMN_GAP_PT // 2}pt}}",
            f"  \\caption{{{_escaped(caption.strip())}}}",
            f"  \\label{{tab:{table.name}}}\\smallskip",
            "\n  \\par\\medskip\n".join(_tabular(part, table.labels) for part in _parts(table)),
            r"\end{table*}",
        ]
    return ("\n".join(lines) + "\n").encode()


def _parts(table: ReportTable) -> Iterator[list[_Column]]:
    """Columns that do not fit continue below, where the names are repeated."""
    columns = [
        [_heading_lines(heading), *map(_label_lines if place < table.labels else _figure_lines, cells)]
        for place, (heading, *cells) in enumerate(zip(table.headings, *table.rows, strict=True))
    ]
    part = labels = columns[: table.labels]
    for column in columns[table.labels :]:
        if part is not labels and sum(map(_width_pt, [*part, column])) > WIDTH_PT:
            yield part
            part = labels
        part = [*part, column]
    yield part


def _heading_lines(text: str) -> list[str]:
    words = text.replace(" ↑", "↑").replace(" ↓", "↓")
    return textwrap.wrap(words, _HEADING_LETTERS, break_long_words=False)


def _label_lines(text: str) -> list[str]:
    return textwrap.wrap(LINE_BREAKS.sub(" ", text), _LABEL_LETTERS)


def _figure_lines(text: str) -> list[str]:
    """The figure, and below it each of the details that follow it in brackets."""
    figure, _, details = text.partition(" (")
    return [
        figure,
        *(line for each in details[:-1].split("; ") for line in textwrap.wrap(each, _FIGURE_LETTERS)),
    ]


def _width_pt(column: _Column) -> float:
    def ems(letter: str) -> float:
        if letter in " .,:;ijlft":
            return 0.4
        return 1.03 if letter in "MWmw%@" or not letter.isascii() else 0.78 if letter.isupper() else 0.56

    return _COLUMN_GAP_PT + _EM_PT * max(sum(map(ems, line)) for cell in column for line in cell)


def _tabular(columns: Sequence[_Column], labels: int) -> str:
    alignments = "l" * labels + "c" * (len(columns) - labels)

    def line(cells: Sequence[Sequence[str]], anchor: str) -> str:
        stacked = (_stacked(*pair, anchor) for pair in zip(cells, alignments, strict=True))
        return f"    {' & '.join(stacked)} \\\\"

    headings, *rows = zip(*columns, strict=True)
    space = "\n    \\addlinespace\n" if any(len(cell) > 1 for row in rows for cell in row) else "\n"
    body = space.join(line(row, "t") for row in rows)
    rules = (r"    \toprule", line(headings, "b"), r"    \midrule", body, r"    \bottomrule")
    return "\n".join([f"  \\begin{{tabular}}{{{alignments}}}", *rules, r"  \end{tabular}"])


def _stacked(lines: Sequence[str], alignment: str, anchor: str) -> str:
    text = r" \\ ".join(map(_escaped, lines))
    if len(lines) < 2:
        return text
    return f"\\begin{{tabular}}[{anchor}]{{@{{}}{alignment}@{{}}}}{text}\\end{{tabular}}"


def _escaped(text: str) -> str:
    return LINE_BREAKS.sub(" ", text).translate(_ESCAPES)
