import pytest


@pytest.fixture
def write_input(tmp_path):
    """Return a function that writes text or bytes to a file in `tmp_path` and returns its path."""

    def write_file(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write_file
