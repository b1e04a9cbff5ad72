import pytest

from phaseline.formats.out_of_body import is_out_of_body_label

OUTSIDE = (
    "out_of_body; OOB; P12_oob; cameraOutsideTheBody; Not in body; not inside the patient; Scope removed; "
    "Laparoscope withdrawn; camera out; Remove scope; Lens cleaning; scope out for cleaning; Outside; out; "
    "Extra-corporeal; ex vivo; External view; Room view; outside the patient's body; out of cavity; "
    "Außerhalb des Körpers; hors du corps; fuera del cuerpo; 体外"
)
INSIDE = (
    "Bougie; boob tube; not OOB; in body; Washout of the abdomen; Scope withdrawal; Camera out of focus; "
    "Time out; Gallbladder removed; Trocar removal; Cleaning coagulation; External iliac dissection; unsure"
)


@pytest.mark.parametrize("label", OUTSIDE.split("; "))
def test_out_of_body_labels_are_detected(label):
    assert is_out_of_body_label("phase", label)


@pytest.mark.parametrize("label", INSIDE.split("; "))
def test_other_labels_are_not_out_of_body(label):
    assert not is_out_of_body_label("phase", label)


@pytest.mark.parametrize(
    ("level", "label", "expected"),
    [("oob", "yes", True), ("oob", "0", False), ("In body", "no", True), ("In body", "yes", False)],
)
def test_boolean_levels(level, label, expected):
    assert is_out_of_body_label(level, label) == expected
