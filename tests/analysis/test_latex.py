import re
import shutil
import subprocess
from dataclasses import replace

import pytest
from test_voids import two_equal_policies

from robot_stack.analysis.report.latex import WIDTH_PT, as_latex
from robot_stack.analysis.report.tables import tables_of

NAMES = {"honest": "pi0_LoRA_WithMANY_bridge_demos_final_v2", "sly": "a&b #1 [50%]"}
INSTRUCTION = "put the watermelon that is beside the banana on the plate, and then go back home"
PAGE = r"""\documentclass[10pt]{article}\usepackage{booktabs}\usepackage[textwidth=%dpt]{geometry}
\let\footnotesize\small \begin{document}\input{results}\end{document}"""


def widest_tables():
    """Every optional column is there."""
    found = two_equal_policies(0, 0.5)

    def widened(place, row):
        score = (0.0, 1.0, "third", "did nothing")[place % 4]
        details = {"ratings": {"Wolfgang Maximilian": "did nothing" if place % 3 else 1.0}, "shortcut": score}
        motion = {"final_distance_m": 0.123, "length_s": 12.3, "held_out_instruction": place % 7 == 0}
        changes = {} if row.void else details | motion
        return replace(row, policy=NAMES[row.policy], instruction=INSTRUCTION, ood=place % 5 > 0, **changes)

    rows = [widened(place, row) for place, row in enumerate(found.rows)]
    voids = [replace(each, policy=NAMES["sly"], row=widened(1, each.row)) for each in found.voided]
    return tables_of(replace(found, rows=rows, voided=voids))


def test_a_table_that_is_too_wide_continues_below_with_its_names():
    text = as_latex([widest_tables()["results"]], []).decode()
    assert text.count(r"\toprule") == text.count(r"a\&b") > 1


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_every_table_compiles_and_fits_the_page(tmp_path):
    tables = widest_tables()
    assert len(tables) == 7
    (tmp_path / "results.tex").write_bytes(as_latex(tables.values(), ["A caution about a_b."]))
    (tmp_path / "paper.tex").write_text(PAGE % WIDTH_PT)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60, check=True).stdout
    assert re.findall(r"Overfull \\hbox.*", log) == []
