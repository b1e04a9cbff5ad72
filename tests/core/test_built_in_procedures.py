from phaseline.core.procedure import load_procedure


def test_sleeve_gastrectomy_has_eight_phases_and_background_edges():
    procedure = load_procedure("sleeve-gastrectomy")
    assert (len(procedure.get_level("phase").labels), procedure.get_level("phase").class_count) == (8, 9)
    assert procedure.edges == "background"


def test_gastric_bypass_critical_steps_match_table_4_of_the_paper():
    phase, step = load_procedure("gastric-bypass").levels
    assert (phase.class_count, step.class_count) == (12, 46)
    assert [label.split("_")[0] for label in step.labels] == [f"s{index}" for index in range(46)]
    assert [step.labels.index(label) for label in step.critical] == [4, 5, 6, 7, 8, 16, 18, 25, 30, 32, 39]


def test_cholec80_has_seven_phases():
    assert load_procedure("cholec80").get_level("phase").class_count == 7
