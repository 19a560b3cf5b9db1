"""Tables as people save them give the clean file's result, or a message that names the ambiguity."""

import csv
import io
import zipfile

import openpyxl
import pytest
from helpers import ROOT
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


def ods(*sheets):
    """Each sheet is its style's name and the XML of its rows."""
    names = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "style", "table", "text")
    )
    hidden = '<style:style style:name="hidden"><style:table-properties table:display="false"/></style:style>'
    tables = "".join(
        f'<table:table table:name="{style}" table:style-name="{style}">{rows}</table:table>'
        for style, rows in sheets
    )
    body = f"<office:body><office:spreadsheet>{tables}</office:spreadsheet></office:body>"
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(
            "content.xml", f"<office:document-content {names}>{hidden}{body}</office:document-content>"
        )
    return content.getvalue()


def ods_cell(text, attributes=""):
    return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"


def ods_row(*values, repeats=1):
    def cell(value):
        if isinstance(value, str):
            return value if value.startswith("<") else ods_cell(value)
        return ods_cell("?", f'office:value-type="float" office:value="{value}"')

    cells = "".join(map(cell, values)) + '<table:table-cell table:number-columns-repeated="16000"/>'
    return f'<table:table-row table:number-rows-repeated="{repeats}">{cells}</table:table-row>'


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
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "damaged, has a password"),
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


@pytest.mark.parametrize(("member", "message"), [("content.xml", "unpacks"), ("xl/workbook.xml", "unpacks")])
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


@pytest.mark.parametrize(
    ("encoding", "name", "labels"),
    [
        ("gbk", "GBK", ["杯子", "香蕉"]),
        ("gbk", "GBK", ["苹果", "cup"]),
        ("shift_jis", "Shift-JIS", ["コップ", "バナナ"]),
        ("shift_jis", "Shift-JIS", ["積木", "左"]),
        ("cp1252", "Windows-1252", ["30°", "crème brûlée"]),
    ],
)
def test_a_table_as_excel_saves_it_in_china_or_japan(read, encoding, name, labels):
    text = "n,object\r\n" + "".join(f"{number},{label}\r\n" for number, label in enumerate(labels * 20))
    table = read(text.encode(encoding))
    assert (table.labels("object"), f"read as {name};" in table.notes[0]) == (labels * 20, True)


def test_labels_with_a_final_stop_or_full_width_letters_are_merged_with_a_note(read):
    table = read("n,x\n0,left.\n1,\uff4c\uff45\uff46\uff54\n2,left\n3,left\n4,.\n5,left...\n6,\n")
    assert table.labels("x", allow_empty=True) == ["left"] * 4 + [".", "left...", ""]
    assert "read 'left.' as 'left'" in table.notes[0]


def test_an_xls_workbook(read):
    """Its visible sheet has ROWS below a merged title, and then a row with a merged cell and an error."""
    table = read((ROOT / "tests" / "fixtures" / "tags.xls").read_bytes(), NEEDS)
    assert_clean(table.only([0, 1]))
    assert table.texts("table colour")[2] == "red"
    with pytest.raises(InputError, match=r"row 5: '#DIV/0!' in column 'gap' is a formula's error"):
        table.numbers("gap")


def test_an_ods_workbook(read):
    rows = "".join(ods_row(*row) for row in ROWS)
    assert_clean(read(ods(("hidden", rows), ("Tags", rows + ods_row(repeats=1_048_000))), NEEDS))
    error = ods_cell("#DIV/0!", 'table:formula="1/0" office:value-type="float" office:value="0"')
    table = read(ods(("Tags", rows + ods_row(2, "a<text:s/>b", error, repeats=2))))
    assert table.texts("table colour") == ["grün", "red", "a b", "a b"]
    with pytest.raises(InputError, match=r"row 4: '#DIV/0!'"):
        table.numbers("gap")
    with pytest.raises(InputError, match="over the limit"):
        read(ods(("Tags", rows + ods_row(1, 2, repeats=10**9))))
