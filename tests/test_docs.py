"""The Python blocks and dmspark commands of the manual run, and its links resolve."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).resolve().parent.parent
PAGES = sorted([*REPOSITORY_ROOT.glob("*.md"), *REPOSITORY_ROOT.glob("docs/*.md")])


def extract_examples(page):
    return re.findall(
        r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", list(filter(extract_examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, run_command, tmp_path, monkeypatch, request):
    shutil.copytree(REPOSITORY_ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    examples, namespace = extract_examples(page), {}
    if any("spark" in source.replace("dmspark", "").lower() for _, source in examples):
        namespace["spark"] = request.getfixturevalue("spark")
    for language, source in examples:
        if language == "python":
            exec(compile(source, str(page), "exec"), namespace)
            continue
        for line in source.replace("\\\n", " ").splitlines():
            if line.startswith("dmspark "):
                exit_code, _, stderr = run_command(*shlex.split(line, comments=True)[1:])
                assert exit_code == 0, (line, stderr)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    for relative_path, anchor in links:
        target = page.parent / relative_path if relative_path else page
        assert target.exists(), relative_path
        if anchor:
            assert anchor in list_anchors(target)
