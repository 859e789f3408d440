import json

from support.browser import MARKUP, chromium, visit  # noqa: F401
from support.server import error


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
