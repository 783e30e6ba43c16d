import numpy as np
import openpyxl
import pandas as pd
import pytest
import scenes

import specklestat as sst
from specklestat.io.manifest import read_manifest
from specklestat.io.tables import read_text, write_table


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("x_mm,z_mm\n\u22125.25,4.95\n0,4.95\n", "utf-8"),
        ("file\n\u00e9.npy\n", "utf-8"),
        ("file\n\u00b0.npy\n", "utf-8"),
        ("file\n\u00b0.npy\n", "cp1252"),
        ("file\n\u00e9.npy\n", "cp1252"),
        ("file\n\u00e9.npy\n", "utf-16"),
    ],
)
def test_short_tables_keep_their_letters(tmp_path, text, encoding):
    (tmp_path / "table.csv").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "table.csv") == text


@pytest.mark.parametrize(
    ("cell", "meant"),
    [("40,000,000", "40000000"), ("40 000 000", "40000000"), ("31,25 MHz", "31.25 MHz")],
)
def test_numbers_in_a_manifest(tmp_path, cell, meant):
    (tmp_path / "study.csv").write_text(f"My study, 2\nfile;fs\na.npy;{cell}")
    assert read_manifest(tmp_path / "study.csv")[0].hints == {"fs": meant}


def test_a_row_of_units_is_not_passed_over(tmp_path):
    (tmp_path / "study.csv").write_text("file,pitch\n,cm\na.npy,0.03")
    with pytest.raises(sst.InputError, match="holds units"):
        read_manifest(tmp_path / "study.csv")


@pytest.mark.parametrize(("form", "scale"), [("%.3f", 1), ("%.3e", 1e-12)])
def test_three_decimals_are_no_thousands(tmp_path, form, scale):
    values = scale * (2 + np.random.default_rng(0).rayleigh(size=scenes.counts().shape))
    pd.DataFrame(values).to_csv(tmp_path / "echo.csv", float_format=form)
    np.testing.assert_allclose(sst.read(tmp_path / "echo.csv", kind="envelope"), values, rtol=1e-3)


def test_a_percentage_in_excel_is_read_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["file", "pdff", "share"])
    book.active.append(["a.npy", 0.07, 12.5])
    book.active["B2"].number_format, book.active["C2"].number_format = "0.0%", '0.0"%"'
    book.save(tmp_path / "study.xlsx")
    cells = read_manifest(tmp_path / "study.xlsx")[0].cells
    assert (cells["pdff"], cells["share"]) == ("7%", "12.5")


def test_a_frame_number_as_pandas_writes_it(tmp_path):
    np.save(tmp_path / "a.npy", [scenes.counts()] * 2)
    pd.DataFrame({"file": "a.npy", "frames": [1, None]}).to_csv(tmp_path / "study.csv")
    hints = read_manifest(tmp_path / "study.csv")[0].hints
    assert sst.read(tmp_path / "a.npy", **hints).frame == 1


def test_a_misspelt_label_is_named(tmp_path):
    (tmp_path / "roi.csv").write_text("label,sample,line\ncyst,1,1\ncyst,9,1\ncyst,9,9\ncist,1,9")
    with pytest.raises(sst.InputError, match="'cist' has fewer than three corners"):
        sst.read_mask(tmp_path / "roi.csv", np.ones((16, 16)))


@pytest.mark.parametrize(
    "text",
    [
        'file,note\na.npy,\nb.npy,"big patient\nc.npy,\n',
        'file,note\na.npy,\nb.npy,"big\nc.npy,\nd.npy,scar of 5"\ne.npy,\n',
        'file,note\na.npy,\nb.npy,"big\nc.npy,"small, thin"\n',
        'file;note;group\na.npy;;A\nb.npy;"big;B',
        'file\na.npy\n"b.npy\nc.npy"\n',
    ],
)
def test_a_stray_quote_is_refused_with_its_line(tmp_path, text):
    (tmp_path / "study.csv").write_text(text)
    with pytest.raises(sst.InputError, match="line 3 opens a quotation mark"):
        read_manifest(tmp_path / "study.csv")


def test_quotes_that_swallow_no_row_are_kept(tmp_path):
    notes = ["two\nlines, and a comma", 'a scar of 5"', "big patient"]
    rows = 'a.npy,"two\nlines, and a comma",A\nb.npy,a scar of 5",A\nc.npy,"big" patient,B\n'
    (tmp_path / "study.csv").write_text('"My study\nfile,note,group\n' + rows)
    assert [entry.cells["note"] for entry in read_manifest(tmp_path / "study.csv")] == notes


def test_a_far_formatted_cell_adds_no_rows(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["file", "group"])
    book.active.append(["a.npy"])
    book.active["XFD50000"].number_format = "0.0"
    book.save(tmp_path / "study.xlsx")
    [entry] = read_manifest(tmp_path / "study.xlsx")
    assert entry.cells == {"file": "a.npy", "group": ""}


@pytest.mark.parametrize(("name", "start"), [("Zo\u00eb", b"\xef\xbb\xbfname"), ("Zoe", b"name")])
def test_only_a_table_with_accents_gets_a_byte_order_mark(tmp_path, name, start):
    write_table(pd.DataFrame({"name": [name]}), tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_bytes().startswith(start)
    assert pd.read_csv(tmp_path / "table.csv")["name"].tolist() == [name]


def test_full_width_characters_are_understood(tmp_path):
    text = "file,pitch\uff08mm\uff09\na.npy,\uff10\uff0e\uff13\n"
    (tmp_path / "study.csv").write_text(text, "utf-8")
    assert read_manifest(tmp_path / "study.csv")[0].hints == {"pitch": "0.3mm"}


def test_a_manifest_may_follow_a_sheet_of_instructions(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Fill in one row for each scan."])
    sheet = book.create_sheet("Scans")
    for row in (["file", "group"], ["a.png", "benign"]):
        sheet.append(row)
    book.save(tmp_path / "study.xlsx")
    assert [entry.get("group") for entry in read_manifest(tmp_path / "study.xlsx")] == ["benign"]
