import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def sheaf(tmp_path):
    """Runs the installed command on the store in `tmp_path`, and returns its lines."""

    def run(*args):
        command = [Path(sys.executable).with_name("sheaf"), "--data", tmp_path, "--json", *args]
        return [json.loads(line) for line in subprocess.check_output(command, text=True).split("\n") if line]

    return run


@pytest.fixture
def on_disk(tmp_path):
    """Whether any file of the store in `tmp_path` holds a text."""
    return lambda text: any(
        text.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()
    )
