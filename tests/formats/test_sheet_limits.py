"""Each input has an invalid row before the limit is reached, which a full parse would report first."""

import zipfile

import numpy as np
import openpyxl
import pytest
from support.labels import HEADER, write_text

from phaseline.core.errors import PhaselineError
from phaseline.core.source import Source
from phaseline.formats import read_labels, read_table


def read_as_table(path):
    return read_table(Source("op", "table", (path,), 1))


@pytest.mark.parametrize(("header", "read"), [("time,x\n", read_as_table), ("time,phase\n", read_labels)])
def test_the_row_limit_is_checked_before_parsing(tmp_path, header, read):
    with pytest.raises(PhaselineError, match="over 10,000,000 rows"):
        read(write_text(tmp_path / "op.csv", header + "0,1,2,3\n" + "1\n" * 10_000_000))


def test_the_time_limit_of_a_table_is_checked_before_parsing(tmp_path):
    with pytest.raises(PhaselineError, match=r"row 1003: .*48 hours"):
        read_as_table(write_text(tmp_path / "op.csv", "time,x\n0,1,2\n" + "1,1\n" * 1000 + "172801,1\n"))
    np.save(tmp_path / "op.npy", np.full(172_802, np.inf))
    with pytest.raises(PhaselineError, match="48 hours"):
        read_as_table(tmp_path / "op.npy")


@pytest.mark.parametrize(("label_count", "end", "message"), [(2001, 1, "2,000"), (1, 172801, "48 hours")])
def test_label_limits_are_checked_before_parsing(tmp_path, label_count, end, message):
    body = "".join(f"op,phase,L{n % label_count},0,{end}\n" for n in range(50_000))
    with pytest.raises(PhaselineError, match=message):
        read_labels(write_text(tmp_path / "op.csv", HEADER + "op,phase,L0,x,y\n" + body))


def test_a_worksheet_that_declares_no_size_is_measured(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = "x"
    workbook.save(tmp_path / "a.xlsx")
    with zipfile.ZipFile(tmp_path / "a.xlsx") as source, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b"A1:XFD1048576", b"A1"))
    with pytest.raises(PhaselineError, match="the limit"):
        read_labels(tmp_path / "b.xlsx")
