import shutil

import pytest
from playwright.sync_api import sync_playwright

import dmspark as dm

MARKUP_LABELS = [
    "<script>document.title='run'</script>",
    '"><img src=x onerror=alert(1)>',
    r"$\nope$",
    "a&b",
]
OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=OFFLINE_FLAGS)


@pytest.fixture
def open_report(browser, tmp_path):
    """Return a function that opens a report offline, and fail on any request or script error."""
    page, errors = browser.new_page(offline=True), []
    page.on(
        "request", lambda request: request.url.endswith("report.html") or errors.append(request.url)
    )
    for event_name in ("pageerror", "console", "dialog"):
        page.on(event_name, lambda event: errors.append(str(event)))

    def write_and_open(result):
        result.write(tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield write_and_open
    page.close()
    assert errors == []


def read_column(page, column_number):
    return page.locator(f"tbody tr:visible td:nth-child({column_number})").all_inner_texts()


@pytest.mark.parametrize(
    ("job_name", "data", "figure_count"),
    [
        ("mine_itemsets", [MARKUP_LABELS], 1),
        ("mine_rules", [MARKUP_LABELS], 2),
        ("mine_sequences", [[[label] for label in MARKUP_LABELS]], 1),
        ("mine_subtrees", [{MARKUP_LABELS[0]: dict.fromkeys(MARKUP_LABELS[2:], 1)}], 1),
    ],
)
def test_a_report_shows_figures_and_labels_as_text(open_report, job_name, data, figure_count):
    result = getattr(dm, job_name)(data, min_count=1)
    page = open_report(result)
    assert page.title() == result.format_heading()
    assert len(read_column(page, 1)) == len(result)
    assert any(MARKUP_LABELS[0] in text for text in read_column(page, 1))
    widths = page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)")
    assert len(widths) == figure_count
    assert min(widths) > 100


def test_the_table_is_searchable_and_sortable(open_report):
    baskets = [["tea"]] * 1200 + [["milk"]] * 30 + [["milk", "tea"]] * 4
    page = open_report(dm.mine_itemsets(baskets, min_count=1))
    assert read_column(page, 2) == ["1,204", "34", "4"]
    for expected in (["1,204", "34", "4"], ["4", "34", "1,204"]):
        page.get_by_role("columnheader", name="count").click()
        assert read_column(page, 2) == expected
    page.get_by_placeholder("Search").fill("MILK")
    assert read_column(page, 1) == ["{milk, tea}", "{milk}"]


def test_a_narrow_window_does_not_break_words(open_report):
    page = open_report(dm.mine_itemsets([["Donaudampfschifffahrtsgesellschaft"]], min_count=1))
    row = page.locator("tbody tr")
    single_line_height = row.bounding_box()["height"]
    page.set_viewport_size({"width": 200, "height": 600})
    assert row.bounding_box()["height"] == single_line_height


def test_a_large_result_reports_its_top_rows_and_its_size(open_report, monkeypatch):
    monkeypatch.setattr("dmspark.results.result.MAX_REPORT_ROWS", 50)
    page = open_report(dm.mine_itemsets([list(range(10)), [7]], min_count=1))
    assert "The top 50 of 1,023 rows." in page.inner_text("body")
    assert (len(read_column(page, 1)), read_column(page, 1)[0]) == (50, "{7}")


def test_a_notebook_gets_escaped_rows_and_a_figure():
    rules = dm.mine_rules([MARKUP_LABELS], min_count=1)
    assert "&lt;script&gt;" in rules._repr_html_()
    assert "<script" not in rules._repr_html_()
    assert rules.plot().axes[0].get_ylabel() == "confidence"
