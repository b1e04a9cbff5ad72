import os
from typing import NamedTuple

import pytest

# Test workers share the cores, and oversubscription makes PyTorch very slow.
os.environ.setdefault("OMP_NUM_THREADS", "1")

pytest_plugins = ["support.out_of_body", "support.spine"]


@pytest.fixture(scope="session", autouse=True)
def _isolate_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PHASELINE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PHASELINE_KEY_DIRECTORY", str(tmp_path_factory.mktemp("keys")))
        yield


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run `phaseline ARGUMENTS` in this process."""
    from phaseline.cli.main import main

    def run_command(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return CommandResult(exit_info.value.code, *capsys.readouterr())

    return run_command
