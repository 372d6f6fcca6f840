"""The long run's own command, with few messages and each fault once."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from proof.__main__ import can_mount
from proof.faults import FAULTS, ONLY_ON_POSTGRES


@pytest.mark.parametrize("store", ["embedded", "postgres"])
def test_no_fault_loses_or_disturbs_a_message(store, pytestconfig):
    scratch = Path(tempfile.gettempdir())  # PostgreSQL may run as a user who cannot enter tmp_path.
    options = f"--store {store} --kills 2 --others 1 --messages 4000 --pause 0.5".split()
    command = [sys.executable, "-m", "proof", *options, "--scratch", scratch]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

    due = set(FAULTS) - (ONLY_ON_POSTGRES if store == "embedded" else set())
    if not can_mount(scratch):
        due.remove("no-space")
    assert {fault for fault in FAULTS if f" {fault}, at " in done.stderr} == due
    assert done.stdout.count("passed: no anomaly") == 2 + ("no-space" in due)
