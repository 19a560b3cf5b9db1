"""Tables as people save them give the clean file's result, or a message that names the ambiguity."""

import csv
import io
import zipfile

import openpyxl
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from robot_stack.core.errors import InputError
from robot_stack.datasets.tables import read_table

NEEDS = ("episode", "table_colour")
CLEAN = "episode,table colour,gap\n0,grün,0.5\n1,red,2\n"
ROWS = [["episode", "table colour", "gap"], [0, "grün", 0.5], [1.0, "red", 2]]


@pytest.fixture
def read(tmp_path):
    def read(content, needs=()):
        path = tmp_path / "tags.csv"  # The content decides the kind, not the suffix.
        if isinstance(content, openpyxl.Workbook):
            content.save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, needs)

    return read


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def assert_clean(table):
    assert len(table) == 2
    assert table.labels("episode") == ["0", "1"]
    assert table.labels("table_colour") == ["grün", "red"]
    assert table.numbers("gap") == [0.5, 2]


@pytest.mark.parametrize("needs", [(), NEEDS])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Episode\n" + CLEAN,
        "Tags\nExported,today\n\n" + CLEAN,
        ' EPISODE , Table\xa0Colour,gap\n\n0, "gru\u0308n" ,0.5\n,,\n1,red ,2',
        "episode,table_colour,gap\n0.0,grün,0.5\nEpisode,Table colour,gap\n1.0,red,2\n",
        ",episode,table colour,gap\n0,0,grün,0.5\n1,1,red,2\nTotal,,,2.5\n",
        CLEAN + "Total,,2.5\n\nExported by the lab\n",
    ],
)
def test_a_dialect_gives_the_clean_result(read, content, needs):
    assert_clean(read(content, needs))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("episode,table colour\n", "no rows"),
        ("episode,Table Color\n0,red\n", "did you mean 'table_color'"),
        ("0,red\n1,blue\n", "line 1 holds values"),
        ("episode,table colour,Table_colour\n0,a,b\n", "two columns are named"),
        (CLEAN + "2,red,1,5\n", "line 4: '5' is beyond the last named column"),
        (CLEAN + '2,"red,1\n3,red,1\n', "line 4: a quote does not close"),
        (CLEAN + '2,",1\n3,",1\n', "line 4: a quote joins"),
        (CLEAN + "table colour,episode,gap\nred,2,1\n", "line 4 starts a second table"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "old .xls"),
        (b"PK\x03\x04cut short", "damaged"),
        (b"\x89PNG\0\0", "not text"),
        ("episode,table colour" + ",x" * 1000, "over 1,000 columns"),
        pytest.param("\n" * 2_100_000, "over 2,000,000 rows", id="too long"),
    ],
)
def test_a_file_is_refused_in_one_line(read, content, message):
    with pytest.raises(InputError, match=message) as failure:
        read(content, NEEDS)
    assert "\n" not in str(failure.value)


@pytest.mark.parametrize("label", ["°", "Bär", "é|é;", "“x” 5€"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_a_short_file_is_not_taken_for_another_encoding(read, label, encoding):
    table = read(f"n,x\r\n0,{label}".encode(encoding), ["n", "x"])
    assert table.texts("x") == [label]
    assert bool(table.notes) == (encoding == "cp1252")


def test_lines_count_what_was_passed_over(read):
    table = read('Tags\n\na,b,c\n1,"two\nlines",x\n\n2,y\n')
    assert [table.line(0), table.line(1)] == [4, 7]
    assert "line 3 is the header" in table.notes[0]
    assert table.labels("c", allow_empty=True) == ["x", ""]
    with pytest.raises(InputError, match="line 7: column 'c' is empty"):
        table.labels("c")


def test_labels_take_the_commonest_spelling_and_texts_keep_theirs(read):
    table = read("a,b\nlight  Blue,1.10\nLight blue,1.1\nLight\xa0blue,2\nLight blue,2.0\n")
    assert table.labels("a") == ["Light blue"] * 4
    assert table.labels("b") == ["1.10", "1.1", "2", "2"]
    assert table.texts("a")[0] == "light  Blue"
    assert "'light Blue' as 'Light blue'" in table.notes[0]


def test_one_column_keeps_its_commas(read):
    assert read("task\npush\npick, then place\nlift\n").texts("task") == ["push", "pick, then place", "lift"]


def test_total_may_be_a_label(read):
    assert len(read("occlusion,n\ntotal,1\nnone,2\ntotal,3\n")) == 3
    assert len(read("occlusion,n\nnone,1\nhalf,2\nTotal,3\n")) == 2
    assert len(read("occlusion,n\nnone,1\nSubtotal,1\nhalf,2\nSubtotal,2\n")) == 2
    with pytest.raises(InputError, match="line 4: 'total' could start a row of totals or of data"):
        read("occlusion,n\nnone,1\nhalf,1\ntotal,0\n")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "0,5", ""], [1.234, 0.5, None]),
        (["1.234", "0.5"], [1.234, 0.5]),
        (["1.234,5", "1\xa0000", "\N{MINUS SIGN}1e3"], [1234.5, 1000, -1000]),
        (["50%", "12,5 %"], [0.5, 0.125]),
        (["1,234"], "could mean 1234 or 1.2340"),
        (["1.234"], "could mean"),
        (["1,234", "0.5"], "could mean"),
        (["50%", "50"], "among plain numbers"),
        (["1", "nan"], "line 3: 'nan' in column 'x' is not a number"),
        (["1e999"], "not a number"),
        (["#REF!"], "formula's error"),
    ],
)
def test_numbers(read, cells, expected):
    table = read("row;x\n" + "".join(f"r;{cell}\n" for cell in cells))
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            table.numbers("x")
    else:
        assert table.numbers("x") == expected


def test_flags(read):
    table = read("a,b,c\nYes,x,1\nFALSCH,x,\n1.0,x,1\n")
    assert table.flags("a") == [True, False, True]
    with pytest.raises(InputError, match="neither yes nor no"):
        table.flags("b")
    with pytest.raises(InputError, match="line 3: column 'c' is empty"):
        table.flags("c")


def test_the_sheet_with_the_columns_is_read(read):
    assert_clean(read(workbook(About=[["Read me"]], Tags=[["Tags"], [], *ROWS]), NEEDS))
    book = workbook(New=ROWS, Old=ROWS)
    with pytest.raises(InputError, match="sheet 'New' or 'Old'"):
        read(book, NEEDS)
    book["Old"].sheet_state = "hidden"
    assert_clean(read(book, NEEDS))


def test_merged_cells_repeat_their_value(read):
    book = workbook(Tags=[["Tags"], *ROWS, [2, None, 3]])
    book["Tags"].merge_cells("A1:C1")
    book["Tags"].merge_cells("B4:B5")
    assert read(book).labels("table colour") == ["grün", "red", "red"]


def test_a_formula_with_no_result_spoils_only_its_column(read):
    table = read(workbook(Tags=[*ROWS, [2, "red", "=C2*2"]]))
    assert table.texts("episode") == ["0", "1", "2"]
    with pytest.raises(InputError, match="row 4: the formula in column 'gap' has no stored result"):
        table.numbers("gap")


@pytest.mark.parametrize(("member", "message"), [("content.xml", r"\.ods"), ("xl/workbook.xml", "unpacks")])
def test_an_archive_is_refused_before_it_is_unpacked(read, monkeypatch, member, message):
    monkeypatch.setattr("robot_stack.datasets.tables.workbook.MAX_UNPACKED_BYTES", 100)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(member, " " * 101)
    with pytest.raises(InputError, match=message):
        read(content.getvalue())


def test_any_cells_survive_any_dialect(read):
    cell = st.text("aé ,;|\t\"'1.", max_size=6)

    @seed(0)
    @settings(max_examples=100, deadline=None, database=None)
    @given(
        st.lists(st.tuples(cell, cell), min_size=1, max_size=5),
        st.sampled_from(",;\t|"),
        st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    def check(rows, delimiter, encoding, quoting):
        text = io.StringIO()
        numbered = [(number, *row) for number, row in enumerate(rows)]
        csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("n", "x", "y"), *numbered])
        table = read(text.getvalue().encode(encoding), ["n", "x"])
        assert table.texts("x") == [x.strip() for x, _ in rows]
        assert table.texts("y") == [y.strip() for _, y in rows]

    check()
