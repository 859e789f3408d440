"""Known secrets are hidden where text enters the conversation, and ordinary text is not."""

import json
import logging
import random
import string
from urllib.parse import quote

import pytest
from my_agent.lyman.host.secrets import encode_hidden, hide, remember
from my_agent.lyman.testing import Scripted, call
from my_agent.lyman.tools import tool
from support.agents import runner_with

SECRET = "Zq7-made-up-91xK"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, SECRET) for name in ("OPENAI_API_KEY", "GITHUB_TOKEN", "PGPASSWORD", "DB_PASS")),
        *((name, SECRET) for name in ("AWS_SECRET_ACCESS_KEY", "SECRET_KEY_BASE", "stripe_key")),
        ("DATABASE_URL", f"postgres://app:{SECRET}@db/app"),
        ("PG_URL", f"postgresql://db/app?sslmode=require&password={SECRET}"),
        ("GIT_URL", f"https://{SECRET}@git.example.invalid/app"),
        ("STORAGE", f"AccountName=app;AccountKey={SECRET};Suffix=x"),
        ("AUTHORIZATION", f"Bearer {SECRET}"),
    ],
)
def test_a_secret_in_the_environment_reaches_no_message_request_or_log(
    name, value, monkeypatch, caplog
):
    def fetch():
        raise OSError(f"https://example.invalid/?key={SECRET}")

    monkeypatch.setenv(name, value)
    caplog.set_level(logging.INFO)
    tools = [tool(lambda: f"{name}={value}", name="read"), tool(fetch)]
    model = Scripted([call("read"), call("fetch")], f"It is {SECRET}.")

    turn = runner_with("demo", tools, model, system_prompt=SECRET).ask(f"Is it {SECRET}?")

    assert turn.outcome == "answered" and "OSError" in caplog.text
    assert SECRET not in turn.to_json() + json.dumps(model.requests) + caplog.text


def test_a_secret_that_changes_is_noticed(monkeypatch):
    monkeypatch.setenv("APP_TOKEN", SECRET)
    assert hide(SECRET) == "[secret]"
    monkeypatch.setenv("APP_TOKEN", "renewed-4711-token")
    assert hide(f"{SECRET} renewed-4711-token") == "[secret] [secret]"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("POSTGRES_PASSWORD", "postgres"),
        ("MAX_TOKENS", "1000000000"),
        ("TOKENIZERS_PARALLELISM", "false"),
        ("SORT_KEY", "customer_id"),
        ("TOKEN_FILE", "conf/token-1.txt"),
        ("LYMAN_API_KEY", "ollama"),
        ("API_KEY_HEADER", "Authorization"),
        ("CACHE_KEY_PREFIX", "my-shop"),
        ("SMTP_AUTH_USER", "help@shop.example"),
        ("USE_AUTH", "1"),
        ("PWD", "/home/made-up-1"),
    ],
)
def test_ordinary_text_is_not_garbled(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    assert hide(f"Tell me about {value}.") == f"Tell me about {value}."


def test_a_weak_password_is_hidden_where_it_stands_as_one(monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    assert hide("POSTGRES_PASSWORD=postgres") == "POSTGRES_PASSWORD=[secret]"
    assert hide("postgres://app:postgres@db") == "postgres://app:[secret]@db"


def test_a_key_that_is_a_word_is_hidden_only_as_that_word(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    assert hide("secret, secretary, [secret]") == "[API key], secretary, [secret]"


def test_cutting_a_result_leaves_no_half_of_a_secret():
    remember(SECRET)
    read = tool(lambda: f"key {SECRET} and more", name="read", max_result=15)
    turn = runner_with("demo", [read], Scripted(call("read"), "Done.")).ask("go")
    assert SECRET[:6] not in turn.to_json()
    assert hide(f"key {SECRET[:9]}…") == "key [secret]"


def test_any_secret_is_hidden_in_each_usual_spelling():
    chance = random.Random(14)
    alphabet = string.ascii_letters + string.digits + "/+=\"'\\&%é"
    for _ in range(60):
        secret = "k9" + "".join(chance.choices(alphabet, k=chance.randint(8, 30))) + "z"
        remember(secret)
        for spelled in (
            secret,
            quote(secret, safe=""),
            json.dumps(secret)[1:-1],
            repr(secret)[1:-1],
        ):
            assert hide(f"<{spelled}>") == "<[secret]>"
        stored = encode_hidden({"arguments": json.dumps({"key": secret})})
        assert json.loads(json.loads(stored)["arguments"]) == {"key": "[secret]"}


def test_a_file_that_is_read_and_written_back_keeps_its_secret():
    remember(SECRET)
    files = {".env": f"KEY={SECRET}"}

    def write(text: str):
        files[".env"] = text

    tools = [tool(lambda: files[".env"], name="read"), tool(write)]
    model = Scripted(call("read"), call("write", text="KEY=[secret]\nDEBUG=1"), "I cannot.")
    turn = runner_with("demo", tools, model).ask("Switch on DEBUG.")

    assert files == {".env": f"KEY={SECRET}"}
    assert "only stands for a hidden value" in turn.messages[-2]["content"]
