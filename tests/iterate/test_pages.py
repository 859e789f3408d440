"""What all pages share. Each test draws with el() on a page that has no script of its own."""
# ruff: noqa: F811

import json

import pytest
from my_agent.lyman.cli.pages import write_page
from support.browser import LEFT_OF, chromium, firefox, left_of, visit  # noqa: F401

HEBREW = "שלום, ההזמנה AB-1234 עדיין לא הגיעה"
ARABIC = "AB-1234 مرحبا لم يصل الطلب CD-99 حتى الآن"


@pytest.fixture
def drawn(visit, tmp_path):
    def drawn(data, script):
        write_page(tmp_path / "page.html", "A page", data)
        page = visit(tmp_path / "page.html")
        page.evaluate(f"() => MAIN.append({script})")
        return page

    return drawn


@pytest.mark.parametrize(
    ("text", "from_the_left"),
    [
        (HEBREW, ["הגיעה", "AB-1234", "שלום"]),
        (ARABIC, ["الآن", "CD-99", "مرحبا", "AB-1234"]),
        (
            f"The customer wrote this to us on Monday, and got no reply:\n{HEBREW}",
            ["הגיעה", "שלום"],
        ),
        (f"{HEBREW}\nSee תודה and close.", ["See", "תודה", "close"]),
        (
            json.dumps({"note": HEBREW, "city": "חיפה", "n": 7}, ensure_ascii=False),
            ["note", "הגיעה", "שלום", "city", "חיפה", "7"],
        ),
    ],
    ids=["hebrew", "arabic after a number", "below english", "above english", "in json"],
)
def test_right_to_left_text_keeps_its_clauses_in_order(drawn, text, from_the_left):
    page = drawn(text, "el('pre', DATA)")
    places = [left_of(page, "main", word) for word in from_the_left]
    assert places == sorted(places) and page.inner_text("main") == text


def test_a_mark_inside_a_right_to_left_sentence_does_not_reorder_it(drawn):
    page = drawn(HEBREW.partition("AB-1234"), "el('pre', DATA[0], el('mark', DATA[1]), DATA[2])")
    assert left_of(page, "main", "הגיעה") < left_of(page, "main", "שלום")


def test_whole_numbers_of_any_size_stay_exact(drawn):
    data = {"seed": 1234567890123456789, "ids": [-(2**53) - 1, 10**30, 7], "p": 0.1234567890123456}
    page = drawn(data, "el('pre', JSON.stringify(DATA)), el('p', DATA.seed)")
    assert json.loads(page.inner_text("pre")) == data
    assert page.inner_text("main p") == "1234567890123456789"


def test_all_three_pages_work_in_firefox(project, server, tmp_path):
    big = 1234567890123456789
    cases = [{"id": big + n, "input": HEBREW, "equals": "done"} for n in range(2)]
    (project.root / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
    server.play("wrong")
    project.lyman("eval", "cases.jsonl", "--html", "eval.html", LYMAN_TRACE="run.jsonl")
    project.lyman("view", "run.jsonl")
    project.lyman("diagram", "--out", "diagram.html")

    with firefox(tmp_path / "profile") as send:

        def run(script, *arguments):
            return send("ExecuteScript", script=script, args=arguments)

        def text_after(name, *keys):
            send("Navigate", url=(project.root / name).as_uri())
            strokes = [{"type": way, "value": key} for key in keys for way in ("keyDown", "keyUp")]
            send("PerformActions", actions=[{"type": "key", "id": "keys", "actions": strokes}])
            assert run("return document.documentElement.scrollWidth <= innerWidth")
            return run("return document.querySelector('main').innerText")

        def is_in_order():
            script = f"return ({LEFT_OF})(['main', arguments[0]])"
            return run(script, "הגיעה") < run(script, "שלום")

        tab, enter = "\ue004", "\ue007"
        assert "back-edge" in text_after("diagram.html", tab, enter)
        shown = text_after("eval.html")
        assert str(big) in shown and str(big + 1) in shown and is_in_order()
        shown = text_after("run.html", "/", "2")
        assert "Turn 2" in shown and str(big + 1) in shown and is_in_order()
        send("Refresh")
        assert run("return document.querySelector('.detail h2').innerText") == "Turn 2"
