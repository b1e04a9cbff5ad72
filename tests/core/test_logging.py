"""Messages go through the logger `phaseline`. Each test configures it in a new process."""

import os
import subprocess
import sys

import pytest

from phaseline.core.progress import log_message

LOG_MESSAGES = rf"""
from phaseline.core.progress import {log_message.__name__} as log_message
log_message("100% \x1b")
log_message("warning: w")
log_message("error: e", always=True)
"""
DEFAULT_OUTPUT = "100% \\x1b\nwarning: w\nerror: e\n"


@pytest.mark.parametrize(
    ("setup", "quiet", "expected"),
    [
        ("", "0", DEFAULT_OUTPUT),
        ("", "1", "error: e\n"),
        ("logging.basicConfig()", "0", DEFAULT_OUTPUT),
        ("logger.setLevel('WARNING')", "0", "warning: w\nerror: e\n"),
        ("import phaseline; logger.setLevel('ERROR')", "0", "error: e\n"),
        ("logger.addHandler(logging.NullHandler())", "0", ""),
        (
            "import phaseline; logger.handlers.clear(); logger.propagate = True; logging.basicConfig()",
            "0",
            "INFO:phaseline:100% \\x1b\nWARNING:phaseline:warning: w\nERROR:phaseline:error: e\n",
        ),
    ],
)
def test_logger_configuration(setup, quiet, expected):
    script = f"import logging\nlogger = logging.getLogger('phaseline')\n{setup}{LOG_MESSAGES}"
    environment = os.environ | {"PHASELINE_QUIET": quiet}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("", expected)
