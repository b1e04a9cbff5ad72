import numpy as np
import pytest
from support.labels import write_text

from phaseline.core.errors import PhaselineError
from phaseline.core.source import Source
from phaseline.formats import read_table
from phaseline.formats.tables import is_table


def read_source(path, rate=None):
    return read_table(Source("op", "table", (path,), rate))


@pytest.mark.parametrize(
    "text",
    [
        "time,x,y\n0,1,2.5\n0.5,3,4\n1,5,6\n",
        "\ufeffForces\n\nTime (s);x;y;\n0;1;2,5;\n0,5;3;4;\n\n1;5;6;\n",
        "time_ms\tx\ty\n0\t1\t2.5\n500\t3\t4\n1000\t5\t6\n",
        "time,x,y\n1,5,6\n0,1,2.5\n0.5,3,4\n0.5,3,4\n",
        'time,x,y\n0:00,"1",2.5\n0:00.5,3,4\n0:01,5,6\n',
    ],
)
def test_equivalent_files_give_the_same_table(tmp_path, text):
    table = read_source(write_text(tmp_path / "op.csv", text))
    assert table.times.tolist() == [0, 0.5, 1]
    assert table.values.tolist() == [[1, 2.5], [3, 4], [5, 6]]
    assert (table.duration, table.columns, table.missing) == (1.5, ("x", "y"), ())


def test_empty_rows_and_a_late_start_are_missing_time(tmp_path):
    table = read_source(write_text(tmp_path / "op.csv", "time,x,y\n5,1,1\n6,,\n7,nan,NA\n8,2,2\n"))
    assert (table.times.tolist(), table.missing, table.duration) == ([5, 8], ((0, 5), (6, 8)), 9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,x,y\n0,1,2\n1,,3\n", "row 3: column 'x' is empty"),
        ("time,x\n0,1\n1,1e99\n", "row 3: column 'x'"),
        ("time,x\n0,1\n1,high\n", "row 3: 'high' is not a number"),
        ("time,x\n0,1\n\n1,2\n1,3\n", "row 5: .* than row 4"),
        ("time,x\n1700000000,1\n1700000001,1\n", "row 2: .*48 hours"),
        ("time,x\n", "too few rows"),
        ("a,b\n1,2\n", "is not a table"),
        ("", "is not a table"),
    ],
)
def test_error_names_the_invalid_input(tmp_path, text, message):
    with pytest.raises(PhaselineError, match=f"op.csv: .*{message}"):
        read_source(write_text(tmp_path / "op.csv", text))


def test_an_array_needs_a_rate(tmp_path):
    np.save(path := tmp_path / "op.npy", np.arange(6).reshape(3, 2))
    table = read_source(path, 2)
    assert (table.times.tolist(), table.values[2].tolist(), table.duration) == ([0, 0.5, 1], [4, 5], 1.5)
    with pytest.raises(PhaselineError, match="--fps"):
        read_source(path)


class PicklePayload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_pickled_array_is_not_deserialized(tmp_path):
    np.save(path := tmp_path / "op.npy", np.array([PicklePayload(tmp_path / "ran")]))
    with pytest.raises(PhaselineError, match=r"op\.npy"):
        read_source(path, 1)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "text",
    [
        "time;x;y\n0,0;1;1 000,5\n0,5;3;4\n1,0;5;6\n",
        "time;x;y\n0,0;1;1\u202f000,5\n0,5;3;4\n1,0;5;6\n",
        "x,time,y\n1,0,1000.5\n3,0.5,4\n5,1,6\n",
        ",frame,x,y,Time (ms)\n0,0,1,1000.5,0\n1,1,3,4,500\n2,2,5,6,1000\n",
        "video,time,x,note,y\nop,0,1,ok,1000.5\nop,0.5,3,,4\nop,1,5,smoke,6\n",
        "time,x,y,note\n0,1,1000.5,\n0.5,3,4,\n1,5,6,\n",
    ],
)
def test_column_order_digit_grouping_and_text_columns(tmp_path, text):
    path = write_text(tmp_path / "op.csv", text)
    assert is_table(path)
    table = read_source(path)
    assert (table.times.tolist(), table.columns) == ([0, 0.5, 1], ("x", "y"))
    assert table.values.tolist() == [[1, 1000.5], [3, 4], [5, 6]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("time,force,note\n0,1,a\n1,2,b\n2,3,c\n", True),
        ("time,Teil,score\n0,A,1\n40,B,2\n300,C,3\n", False),
        ("time,event,score\n0,A,1\n1,B,2\n2,C,3\n", False),
        ("video,time,age,weight\na,10,50,70\nb,20,60,80\n", False),
        ("frame,time,phase\n0,0,1\n1,1,2\n", False),
    ],
)
def test_is_table_distinguishes_tables_from_label_sheets(tmp_path, text, expected):
    assert is_table(write_text(tmp_path / "op.csv", text)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,x,y\n0,1,2 N\n1,1,3 N\n", "row 2: '2 N' is not a number .*'y'"),
        (
            "time,x,y\n" + "".join(f"{n},1,{'2' * (n > 80)}\n" for n in range(90)),
            "row 2: column 'y' is empty",
        ),
        ("time,x,video\n0,1,a\n1,1,b\n", "several cases"),
    ],
    ids=["unit", "late start", "cases"],
)
def test_an_invalid_numeric_column_is_not_ignored_as_text(tmp_path, text, message):
    with pytest.raises(PhaselineError, match=message):
        read_source(write_text(tmp_path / "op.csv", text))
