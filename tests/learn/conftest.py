import numpy as np
import pyarrow as pa
import pytest


@pytest.fixture(scope="session")
def mixed_table():
    """Numbers and categories with missing values, and a noisy class that depends on both."""
    generator, row_count = np.random.default_rng(1), 3000
    x, z = generator.normal(size=row_count), generator.integers(0, 9, row_count)
    colour = generator.choice(["red", "green", "blue", "grey"], row_count)
    signal = x + (colour == "red") - (z > 5) + generator.normal(0, 0.5, row_count)
    return pa.table(
        {
            "x": pa.array(x, mask=generator.random(row_count) < 0.05),
            "z": z,
            "colour": pa.array(colour, mask=generator.random(row_count) < 0.05),
            "y": np.array(["low", "mid", "high"])[np.digitize(signal, [-0.5, 0.7])],
        }
    )


@pytest.fixture(scope="session")
def weather_path(data_directory):
    return data_directory / "files" / "weather.nominal.arff"
