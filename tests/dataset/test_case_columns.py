import numpy as np
import pytest

import phaseline
from phaseline.dataset import load_dataset, make_folds, select_training_cases
from phaseline.dataset.case_cells import parse_excerpt


@pytest.fixture
def write_data(tmp_path):
    def write(titles, cells):
        for index in range(3):
            np.save(tmp_path / f"op{index}.npy", np.random.default_rng(index).random((10, 2)))
            (tmp_path / f"op{index}.csv").write_text("label,start,end\nAccess,0,5\nClosure,5,10\n")
        rows = [f"op{index},1,{'test' if index == 2 else 'train'},{cell}" for index, cell in enumerate(cells)]
        (tmp_path / "cases.csv").write_text("\n".join([f"case,fps,split,{titles}", *rows]))
        return tmp_path

    return write


IDENTIFIER_TITLES = (
    "Patient ID;Pt ID;Pt #No.;Patient MRN;patient_uid;PID;Participant;Patienten-ID;subjectCode;NHS No;"
    "Hospital number;ID paciente;Anonymised patient ID;Patient (pseudonym);Pt name;Medical record number"
)


@pytest.mark.parametrize("title", IDENTIFIER_TITLES.split(";"))
def test_a_patient_in_train_and_test_is_refused(write_data, title):
    cases = load_dataset(write_data(title, ["p101", "p102", "P101"])).cases
    assert [case.name for case in select_training_cases(cases)] == ["op1"]
    with pytest.raises(phaseline.PhaselineError, match="op0 and op2 are of one patient"):
        make_folds(cases)


@pytest.mark.parametrize("title", ["Study ID", "Pt", "Initials", "DOB", "Patient barcode", "Hospital No"])
def test_an_ambiguous_column_is_refused_only_if_it_links_cases(write_data, title):
    assert "may identify a patient" in phaseline.check(write_data(title, ["a", "b", "a"])).errors[0]
    assert not phaseline.check(write_data(title, ["a", "b", "c"])).errors
    assert not phaseline.check(write_data(f"{title},patient", ["a,1", "b,2", "a,3"])).errors


@pytest.mark.parametrize("title", ["Patient age", "patientSex", "Pathology", "Hospital", "Surgeon ID"])
def test_other_columns_do_not_link_cases(write_data, title):
    assert len(select_training_cases(load_dataset(write_data(title, ["a", "b", "a"])).cases)) == 2


@pytest.mark.parametrize(
    ("titles", "cells", "expected"),
    [
        ("Pt ID,NHS No", ["p1,943 476 5919", "p2,", ",9434765919"], ["op1"]),
        ("Pt ID,Pt name", ["p1,J Doe", "p2,A Roe", "p3,J Doe"], ["op0", "op1"]),
        ("Pt ID,Pt name", ["p1,J Doe", "p2,A Roe", "?,J Doe"], ["op1"]),
        ("Pt ID", ["1 017", "1018", "1017"], ["op1"]),
        ("Pt ID,MRN", ["7,", "8,", ",7"], ["op0", "op1"]),
    ],
)
def test_several_patient_columns_are_combined(write_data, titles, cells, expected):
    assert [
        case.name for case in select_training_cases(load_dataset(write_data(titles, cells)).cases)
    ] == expected


def test_check_names_a_label_file_that_a_review_overrides(write_data):
    data = write_data("site", "abc")
    (data / "corrections/reviewed").mkdir(parents=True)
    (data / "corrections/reviewed/op1.csv").write_text(
        "case,level,label,start,end\nop1,phase,Access,0,6\nop1,phase,Closure,6,10\n"
    )
    (message,) = (f.message for f in phaseline.check(data).findings if "overridden" in f.message)
    assert str(data / "op1.csv") in message


def test_excerpt_cells_are_yes_no_or_unknown():
    expected = {"partial": True, "Yes": True, "1.0": True, "whole": False, "FALSE": False}
    expected |= dict.fromkeys(["?", "n/a", "", "Not known"])
    assert {cell: parse_excerpt({"excerpt": cell}) for cell in expected} == expected
    with pytest.raises(phaseline.PhaselineError, match="case op1 has the excerpt 'see notes'"):
        parse_excerpt({"case": "op1", "excerpt": "see notes"})
