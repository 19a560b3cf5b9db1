"""Writes tables as CSV, Markdown and LaTeX, escaping any text that would be run or typeset as markup."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from robot_stack.analysis.metrics.assessment import Assessment
from robot_stack.analysis.metrics.results import TrialSummary
from robot_stack.analysis.report.tables import ReportTable

_RESULT_COLUMNS = (
    "policy checkpoint trials n successes success success_low success_high shortcut shortcut_low "
    "shortcut_high n_scored n_did_nothing human_shortcut human_n_scored human_n_did_nothing spl "
    "final_distance_m length_s n_third"
)
_TRIAL_COLUMNS = (
    "id policy checkpoint scene instruction ood success shortcut human_score positions spl "
    "final_distance_m length_s grade held_out_instruction third"
)
_LATEX = str.maketrans(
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
    }
)
_MARKDOWN = re.compile(r"[\\`*_\[\]|~$#!]")
_BREAKS = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]+")


def as_csv(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """The file starts with a byte-order mark, without which Excel guesses another encoding."""
    text = io.StringIO()
    csv.writer(text).writerows([list(map(_csv_safe, row)) for row in (headings, *rows)])
    return text.getvalue().encode("utf-8-sig")


def results_csv(assessment: Assessment) -> bytes:
    def figures(each: TrialSummary) -> tuple[object, ...]:
        success = each.n, each.successes, each.success, *each.success_ci
        shortcut = each.shortcut, *each.shortcut_ci, each.n_scored, each.n_did_nothing
        human = each.human.shortcut, each.human.n_scored, each.human.n_did_nothing
        return *success, *shortcut, *human, each.spl, each.final_distance_m, each.length_s, each.n_third

    rows = (
        (name, each.checkpoint, kind, *figures(summary))
        for name, each in assessment.policies.items()
        for kind, summary in (("ood", each.ood), ("in_distribution", each.in_distribution))
    )
    return as_csv(_RESULT_COLUMNS.split(), rows)


def trials_csv(assessment: Assessment) -> bytes:
    """One row for each trial. `report` can read the file back as a table of trials."""
    names = _TRIAL_COLUMNS.split()
    return as_csv(names, ([getattr(row, name) for name in names] for row in assessment.rows))


def as_markdown(tables: Iterable[ReportTable], caveats: Sequence[str]) -> bytes:
    def escaped(text: str) -> str:
        plain_text = _BREAKS.sub(" ", text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        return _MARKDOWN.sub(r"\\\g<0>", plain_text)

    parts = [f"**Caution:** {escaped(caveat)}" for caveat in caveats]
    for table in tables:
        lines = [list(map(escaped, row)) for row in (table.headings, *table.rows)]
        lines.insert(1, ["---" if place < table.labels else "--:" for place in range(len(table.headings))])
        parts += [f"## {table.title}", "\n".join(f"| {' | '.join(line)} |" for line in lines), table.note]
    return ("\n\n".join(filter(None, parts)) + "\n").encode()


def as_latex(tables: Iterable[ReportTable], caveats: Sequence[str]) -> bytes:
    def escaped(text: str) -> str:
        return _BREAKS.sub(" ", text).translate(_LATEX)

    def line(cells: Sequence[str]) -> str:
        return f"    {' & '.join(map(escaped, cells))} \\\\"

    lines, cautions = [r"% These tables need \usepackage{booktabs}."], " ".join(caveats)
    for table in tables:
        caption = f"{table.title}. {table.note} {cautions * (table.name in ('results', 'comparisons'))}"
        lines += [
            "",
            r"\begin{table*}",
            r"  \centering\footnotesize",
            f"  \\caption{{{escaped(caption.strip())}}}",
            f"  \\label{{tab:{table.name}}}",
            f"  \\begin{{tabular}}{{{'l' * table.labels}{'c' * (len(table.headings) - table.labels)}}}",
            r"    \toprule",
            line(table.headings),
            r"    \midrule",
            *map(line, table.rows),
            r"    \bottomrule",
            r"  \end{tabular}",
            r"\end{table*}",
        ]
    return ("\n".join(lines) + "\n").encode()


def _csv_safe(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, bool):
        return int(value)
    if not isinstance(value, str):
        return value
    text = _BREAKS.sub(" ", value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
