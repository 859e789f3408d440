"""A tool reads .env, and another raises with a key in a URL. No shell shows or keeps the keys."""

from support.daemons import ENV_FILE, LEAKING_TOOLS, SECRETS, Daemon, Webhook, leaks
from support.server import call, reply

TASK = f"use {SECRETS['SHOP_TOKEN']}"


def test_no_secret_reaches_output_a_log_or_a_session(project, server):
    project.append("tools.py", LEAKING_TOOLS)
    (project.root / ".env").write_text(ENV_FILE)
    turn = [reply("", call("read_env"), call("fetch")), "Done."]
    server.play(reply(ENV_FILE, call("read_env"), call("fetch"), reasoning=ENV_FILE), "Done.")
    server.play(*turn * 3)

    script = project.run("script", "--json", "--verbose", "--session=a", TASK, **SECRETS)
    repl = project.run("repl", "--verbose", "--session=b", stdin=f"{TASK}\n/wire\n", **SECRETS)
    with Daemon(project, **SECRETS) as daemon, Webhook(project, **SECRETS) as hook:
        daemon.ask(f"{TASK}\n".encode())
        hook.send_event(input=TASK, session="c")
    places = {
        "--json": script.stdout,
        "--verbose": script.stderr,
        "the REPL": repl.stdout + repl.stderr,
        "the daemon's log": daemon.log,
        "the webhook's log": hook.log,
        "sessions": (project.root / ".lyman/sessions.sqlite").read_bytes().decode("latin-1"),
        "the requests": str(server.requests),
    }
    for place, text in places.items():
        assert not leaks(text), place
        assert "SHOP_TOKEN=[secret]" in text and "orders?key=[secret]" in text, place
