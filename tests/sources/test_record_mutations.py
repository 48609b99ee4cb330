import os
import subprocess
import sys


def test_mutated_files_give_records_or_an_input_error_with_bounds_checking(tmp_path, pytestconfig):
    process = subprocess.run(
        [sys.executable, "tests/sources/mutate_records.py", tmp_path, "100"],
        cwd=pytestconfig.rootpath,
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 0, process.stderr
