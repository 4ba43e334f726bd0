"""What a spreadsheet shows and its file does not hold plainly."""

import zipfile

import openpyxl
import pytest
import xlsxwriter

import shrinkwise as sw

ROWS = [["id", "y", "se"], ["a", 1.5, 0.5], ["b", 2, 0.5], ["c", 3, 0.5]]


@pytest.fixture
def book(tmp_path):
    def book(finish, rows=ROWS):
        with xlsxwriter.Workbook(tmp_path / "book.xlsx") as workbook:
            sheet = workbook.add_worksheet()
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
            finish(sheet)
        return tmp_path / "book.xlsx"

    return book


def test_merged_cells_hold_their_value_in_every_row(book):
    def finish(sheet):
        sheet.merge_range("A3:A4", "b")
        sheet.merge_range("C2:C4", 0.25)
        sheet.merge_range("A6:C6", "Source: a survey")

    table = sw.read(book(finish))
    assert table.to_dict("list") == {"id": list("abb"), "y": [1.5, 2, 3], "se": [0.25] * 3}
    assert "1 row of notes" in table.attrs["notes"][-1]


def test_a_sheet_with_headings_notes_and_a_second_table(book):
    rows = [ROWS[0], [None, "points", "points"], *ROWS[1:], [], ["Visits"], ["day", "in", "out"]]
    path = book(lambda sheet: sheet.write_row(8, 0, ["Mon", 4, 5]), rows)
    assert sw.read(path, ["id", "y"]).to_dict("list") == {"id": list("abc"), "y": [1.5, 2, 3]}
    assert sw.read(path, ["out"]).out.tolist() == [5]
    assert sw.read(path, lines="8-9").day.tolist() == ["Mon"]


def test_a_header_far_down_a_sheet(book):
    path = book(lambda sheet: None, [["day", "visits"], *[[1, 2]] * 300, [], *ROWS])
    assert sw.read(path, ["y", "se"]).y.tolist() == [1.5, 2, 3]


@pytest.mark.parametrize("cell", ["C3", "D3"])
def test_a_formula_with_no_saved_value_is_an_error_where_it_is_used(tmp_path, cell):
    workbook, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    for row in ROWS:
        workbook.active.append(row)
    workbook.active[cell], workbook.active[f"{cell[0]}1"] = "=B3/4", "quarter"
    workbook.save(path)
    assert len(sw.read(path, ["id", "y"])) == 3
    with pytest.raises(sw.ShrinkwiseError, match=r"'quarter' has formulas with no saved .* row 3"):
        sw.read(path, ["quarter"])


def test_a_placeholder_of_zero_is_not_a_saved_value(book):
    with pytest.raises(sw.ShrinkwiseError, match="no saved value at row 2"):
        sw.read(book(lambda sheet: sheet.write_formula("B2", "=C2*3")))
    saved = book(lambda sheet: sheet.write_formula("B2", "=C2*3", value=1.5))
    assert sw.read(saved).y.tolist() == [1.5, 2, 3]


def test_a_far_cell_is_refused_before_the_sheet_is_loaded(book):
    with pytest.raises(sw.ShrinkwiseError, match="row 1,048,576 and column XFD"):
        sw.read(book(lambda sheet: sheet.write("XFD1048576", "x")))


def test_a_zip_archive_is_named_as_one(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("data.csv", "y\n1\n")
    with pytest.raises(sw.ShrinkwiseError, match=r"zip archive of 'data.csv'. Unpack"):
        sw.read(tmp_path / "data.zip")


def open_document(path, rows):
    names = ("office", "table", "text")
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in names)
    sheet = f'<table:table table:name="a">{rows}</table:table>'
    body = f"<office:body><office:spreadsheet>{sheet}</office:spreadsheet></office:body>"
    content = f"<office:document-content {spaces}>{body}</office:document-content>"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", content)
    return path


def test_an_open_document_may_end_in_empty_space_but_not_in_a_far_cell(tmp_path):
    name = '<table:table-cell office:value-type="string"><text:p>y</text:p></table:table-cell>'
    number = '<table:table-cell office:value-type="float" office:value="2.5"/>'
    gap = '<table:table-cell table:number-columns-repeated="1000"/>'
    row = '<table:table-row table:number-rows-repeated="{}">{}</table:table-row>'.format
    rows = row(1, name + gap) + row(1, number + gap) + row(1_000_000, gap)
    assert sw.read(open_document(tmp_path / "near.ods", rows)).y.tolist() == [2.5]
    with pytest.raises(sw.ShrinkwiseError, match="row 1,000,003 and column 1,001"):
        sw.read(open_document(tmp_path / "far.ods", rows + row(1, gap + number)))
