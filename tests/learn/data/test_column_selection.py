import numpy as np
import pytest

import dmspark as dm


def test_identifiers_are_excluded_and_a_word_among_few_numbers_is_noted():
    table = {
        "id": [f"r{index}" for index in range(30)],
        "n": [*"4321", *"54321" * 5, "?"],
        "y": [None, *"ab" * 14, "a"],
    }
    notes = dm.train(table, target="y").stats.notes
    assert [note.split(",")[0].split(":")[0] for note in notes] == [
        "dropped 1 rows with no y",
        "excluded column id",
        'column n is read as categories because of "?"',
    ]


def test_a_word_among_many_numbers_is_refused_unless_it_is_in_missing():
    table = {"n": [*map(str, range(30)), "n/a"], "y": [0] * 15 + [1] * 16}
    with pytest.raises(dm.InputError, match='row 31: "n/a" in column n is not a number'):
        dm.train(table, target="y")
    assert "n <= 14.5: 0" in str(dm.train(table, target="y", missing="n/a"))


@pytest.mark.parametrize("job", [dm.train, dm.evaluate, dm.rank_attributes])
@pytest.mark.parametrize(
    "values",
    [np.arange(300) * 1.5, np.arange(600) % 60 + 18, np.arange(12) * 1000, np.arange(400) % 20 / 4],
    ids=["prices", "ages", "few rows", "fractions"],
)
@pytest.mark.parametrize("dtype", [float, str])
def test_a_quantity_is_not_taken_as_classes(job, values, dtype):
    with pytest.raises(dm.InputError, match=r"is numeric.*model=linear.*categorical=y"):
        job({"x": np.arange(len(values)), "y": values.astype(dtype)}, target="y")


@pytest.mark.parametrize(
    ("class_values", "options"),
    [(np.arange(10), {}), (np.arange(1, 11) / 2, {}), (np.arange(60), {"categorical": "y"})],
    ids=["digits", "ratings", "declared codes"],
)
def test_numeric_class_codes_are_classes(class_values, options):
    labels = np.repeat(class_values, 30)
    model = dm.train({"x": labels, "y": labels}, target="y", **options)
    predictions = model.predict({"x": class_values}).to_arrow()["prediction"]
    assert predictions.to_pylist() == class_values.tolist()
