import csv
import re

import pytest

from phaseline.core.errors import PhaselineError
from phaseline.storage.pseudonyms import Pseudonymizer


@pytest.fixture(autouse=True)
def key_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("PHASELINE_KEY_DIRECTORY", str(tmp_path / "keys"))
    return tmp_path / "keys"


def assign_pseudonyms(output_directory, *names, kind="case"):
    return list(Pseudonymizer(output_directory).assign_pseudonyms(kind, names).values())


def test_pseudonyms_are_stable_under_one_key_and_differ_under_another(tmp_path, monkeypatch):
    first, second = assign_pseudonyms(tmp_path / "a", "Müller", "op2")
    assert re.fullmatch("case-[0-9a-f]{10}", first)
    assert first != second
    assert assign_pseudonyms(tmp_path / "b", " MU\u0308LLER") == [first]
    assert assign_pseudonyms(tmp_path / "b", "Müller", kind="surgeon")[0][-10:] != first[-10:]
    monkeypatch.setenv("PHASELINE_KEY_DIRECTORY", str(tmp_path / "other keys"))
    assert assign_pseudonyms(tmp_path / "a", "Müller") != [first]


def test_private_table_maps_each_pseudonym_back_once(tmp_path, key_directory):
    (first,) = assign_pseudonyms(tmp_path / "out", "Doe, Jane")
    _, second = assign_pseudonyms(tmp_path / "out", "Doe, Jane", "=1+1")
    with (key_directory / "pseudonyms.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["pseudonym", "name"], [first, "Doe, Jane"], [second, "'=1+1"]]
    for path in (key_directory, key_directory / "secret.key", key_directory / "pseudonyms.csv"):
        assert path.stat().st_mode & 0o077 == 0


def test_key_inside_the_output_directory_is_refused(tmp_path, key_directory):
    with pytest.raises(PhaselineError, match="would contain the pseudonym key"):
        Pseudonymizer(tmp_path)
    assert not key_directory.exists()


def test_corrupt_key_is_refused_and_kept(tmp_path, key_directory):
    key_directory.mkdir()
    (key_directory / "secret.key").write_bytes(b"")
    with pytest.raises(PhaselineError, match="has 0 bytes"):
        Pseudonymizer(tmp_path / "out")
