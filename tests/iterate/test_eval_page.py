import json
import shutil

import pytest
from support.browser import MARKUP, chromium, fits_the_window, left_of, visit  # noqa: F401
from support.planting import Project
from support.server import Server, error, reply

LONG = "Dear customer,\n\n" + "we have looked into your order. " * 5 + "It ships on Monday."
HEBREW = "ההזמנה 12345 לא הגיעה, אני רוצה החזר."
BIG = 1234567890123456789


def test_the_page_shows_and_filters_every_answer_as_text(project, server, visit):  # noqa: F811
    def answer(request):
        text = request["messages"][-1]["content"]
        if text == "1":
            return error(400, MARKUP)
        return MARKUP if text == MARKUP and request["model"] == "old" else "yes"

    server.default = answer
    cases = [
        {"id": text, "input": text, "equals": "yes"} for text in [MARKUP, *map(str, range(119))]
    ]
    (project.root / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    project.lyman("eval", "cases.jsonl", "--model=old", f"--model={MARKUP}", "--html=r.html")
    page = visit(project.root / "r.html")
    rows = page.locator(".cases tbody tr")
    assert "118 / 120" in page.inner_text("main")
    assert rows.count() == 100
    page.click("text=Show more (20 left)")
    assert rows.count() == 120
    page.click("text=better on 1")
    assert rows.locator("pre").all_inner_texts() == [MARKUP, MARKUP, "yes"]
    page.click("text=errors 1")
    assert f"The server answered 400: {MARKUP}" in rows.inner_text()


def four_models(body):
    text, model = body["messages"][-1]["content"], body["model"]
    if text == "letter":
        cut = reply(LONG[:30], finish="length")
        return {"a": LONG.replace("Monday", "Friday"), "b": cut}.get(model, LONG)
    if text.startswith("receipt"):
        kind, total = {"a": ("fuel", 5), "d": ("food", 6 if text.endswith("0") else 5)}.get(
            model, ("food", 5)
        )
        return json.dumps({"kind": kind, "total": total})
    return "no" if (text, model) == (HEBREW, "a") else "yes"


@pytest.fixture(scope="module")
def report(planted, tmp_path_factory):
    """The page of an eval of four models."""
    root = shutil.copytree(planted, tmp_path_factory.mktemp("page") / "my-agent")
    cases = [
        {"id": "letter", "input": "letter", "equals": LONG},
        {"id": BIG, "input": HEBREW, "equals": "yes"},
        {"id": BIG + 1, "input": "twin", "equals": "yes"},
        {"id": "scored", "input": "scored", "max_words": 0, "note": "one\ntwo"},
        *({"input": f"receipt {n}", "json": {"kind": "food", "total": 5}} for n in range(20)),
    ]
    (root / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    (root / "scoring.py").write_text("def score(case, turn):\n    return 'max_words' not in case")
    with Server(default=four_models) as server:
        options = [*(f"--model={name}" for name in "abcd"), "--scorer=scoring.py", "--html=r.html"]
        done = Project(root, server.url).lyman("eval", "cases.jsonl", *options)
    assert done.returncode == 0, done.stderr
    return root / "r.html"


@pytest.fixture
def page(report, visit):  # noqa: F811
    return visit(report)


def case(page, name):
    return page.locator(".cases tbody tr").filter(has=page.locator(f".case > b:text-is('{name}')"))


def comparison(page, name):
    return page.locator(".comparisons li", has_text=name)


def is_in_view(locator):
    box = locator.bounding_box()
    return box["y"] >= 0 and box["y"] + box["height"] <= locator.page.viewport_size["height"]


def test_a_failed_case_shows_all_that_was_expected_with_the_difference_marked(page):
    _, expected, wrong, cut, right, _ = case(page, "letter").locator("td").all()
    assert expected.locator(".text").inner_text() == LONG
    assert wrong.locator("mark").all_inner_texts() == ["Friday", "Monday"]
    assert cut.locator("pre").inner_text() == LONG[:30].strip()
    assert cut.locator("mark.missing").last.inner_text().endswith("It ships on Monday.")
    assert right.locator("mark").count() == 0


def test_a_scorers_case_shows_its_columns(page):
    assert case(page, "scored").locator(".expected dd").all_inner_texts() == ["0", "one\ntwo"]


def test_a_comparison_is_chosen_from_the_keyboard_and_shows_its_two_variants(page):
    button = comparison(page, "c against a").locator("button").first
    button.focus()
    page.keyboard.press("Enter")
    title, headings = page.locator(".answers h2"), page.locator(".cases th")
    assert title.inner_text() == "c is better than a: 22 cases"
    assert is_in_view(title)
    assert headings.all_inner_texts() == ["Case", "Expected", "before a", "after c"]
    page.locator(".cases tbody tr").last.scroll_into_view_if_needed()
    assert is_in_view(headings.last) and not is_in_view(title)

    page.locator("text=Back up").press("Enter")
    assert is_in_view(button)
    assert button.evaluate("button => button === document.activeElement")


def test_fields_and_confusions_lead_to_their_cases(page):
    total = page.locator(".fields tbody tr", has_text="total")
    assert total.locator("td b").all_inner_texts() == ["total", *["100.0%"] * 3, "90.0%"]
    warning = "d is better as a whole, but total got worse, from 20 / 20 to 18 / 20."
    assert warning in comparison(page, "d against a").inner_text()
    total.locator("button").click()
    assert page.locator(".cases mark").all_inner_texts() == ["6", "5"] * 2

    page.locator(".confusions li", has_text="food taken for fuel").locator("button").click()
    assert page.inner_text(".answers h2") == "a took food for fuel: 20 cases"


def test_large_ids_stay_apart_and_hebrew_runs_from_the_right(page):
    comparison(page, "b against a").locator("button").first.click()
    assert (case(page, BIG).count(), case(page, BIG + 1).count()) == (1, 0)
    sentence = ".cases"
    assert left_of(page, sentence, "ההזמנה") > left_of(page, sentence, "החזר")


@pytest.mark.parametrize("width", [640, 360])
def test_in_a_narrow_window_nothing_is_squeezed_or_runs_off_the_side(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.wait_for_selector(".cases.stacked")
    cells = case(page, "letter").locator("td")
    assert min(cell.bounding_box()["width"] for cell in cells.all()) >= 240
    assert cells.locator(".label").all_inner_texts() == ["Expected", *"abcd"]
    assert fits_the_window(page)
