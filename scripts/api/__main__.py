"""Write the type stub and the API reference: `python -m scripts.api`."""

from scripts.api.reference import REFERENCE_PATH, render_reference
from scripts.api.stub import STUB_PATH, render_stub

STUB_PATH.write_text(render_stub(), "utf-8")
REFERENCE_PATH.write_text(render_reference(), "utf-8")
