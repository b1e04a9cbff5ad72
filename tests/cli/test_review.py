import signal
import subprocess
import sys

import httpx2
from support.labels import write_table_dataset


def test_server_prints_an_address_that_works_until_it_is_interrupted(tmp_path):
    command = [sys.executable, "-m", "phaseline", "review", write_table_dataset(tmp_path, "a", "b")]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background shell ignores it.
    ) as server:
        try:
            address = server.stdout.readline().strip()
            cases = httpx2.get(f"{address}api/cases", trust_env=False, timeout=60).json()["cases"]
            server.send_signal(signal.SIGINT)
            _, stderr = server.communicate(timeout=60)
        finally:
            server.kill()
    assert [case["name"] for case in cases] == ["a", "b"]
    assert server.returncode == 0
    assert str(tmp_path / "corrections") in stderr and "Traceback" not in stderr
    assert not (tmp_path / "corrections").exists()


def test_missing_directory_prints_one_error_line(cli, tmp_path):
    assert cli("review", tmp_path / "absent") == (2, "", f"error: {tmp_path / 'absent'}: no such directory\n")
