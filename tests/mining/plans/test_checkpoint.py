"""The memoization of rounds."""

import numpy as np
import pytest

import dmspark as dm
from dmspark.mining.plans.checkpoint import Checkpoint


@pytest.mark.parametrize("form", ["{}", "{}/", "file://{}"])
def test_a_second_run_reads_the_saved_result(tmp_path, form):
    directory = form.format(tmp_path / "run")
    Checkpoint(directory).get_or_compute(["round", 1], lambda: [np.arange(3)])
    resumed = Checkpoint(directory)
    assert resumed.get_or_compute(["round", 1], pytest.fail)[0].tolist() == [0, 1, 2]
    resumed.delete_files()
    assert not list(tmp_path.iterdir())


def test_a_fingerprint_covers_every_element_of_a_nested_array(tmp_path):
    mask = np.zeros(5000, bool)
    Checkpoint(tmp_path).validate_fingerprint("thresholds", [mask])
    mask[2500] = True
    with pytest.raises(dm.InputError, match="different thresholds"):
        Checkpoint(tmp_path).validate_fingerprint("thresholds", [mask])
