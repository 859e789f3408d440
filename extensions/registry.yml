# What can be planted. Everything in template/ that no extra claims is always planted; files under
# lyman/ are managed and the rest are owned. After changing template/, run
# `python extensions/regenerate.py`.
#
# A path is a file or a folder, relative to the package, or to the project if it starts with a
# slash. An extra's first path is the file that stands for it.
# Never remove an extra: Copier would reset the whole answer of everyone who had ticked it.

needs: [anyio>=4, click>=8.2, fastjsonschema>=2.21, httpx>=0.28, msgspec>=0.21]
dev_needs: [copier>=9.19.1, mypy, packaging, pytest, pyyaml, ruff, types-pyyaml]

extras:
  repl:
    about: a chat in the terminal
    paths: [repl.py, display, lyman/shells/repl]
    needs: [prompt-toolkit>=3]
  daemon:
    about: a server that answers one line over TCP
    paths: [daemon.py, lyman/shells/tcp.py]
  script:
    about: one task in, one answer out
    paths: [script.py, lyman/shells/script.py]
  batch:
    about: a file of items in, a file of results out, resumable
    paths: [batch.py, lyman/shells/batch]
  webhook:
    about: a server that answers events over HTTP
    paths: [webhook.py, lyman/shells/webhook.py]
    needs: [starlette, uvicorn]
  celery:
    about: workers on any number of machines
    paths: [worker.py, lyman/shells/celery]
    needs: ["celery[redis]>=5.7"]
  mcp:
    about: tools from MCP servers
    paths: [lyman/parts/mcp/__init__.py, lyman/parts/mcp]
    needs: [mcp>=2.4]
  otel:
    about: OpenTelemetry spans for turns, model calls and tools
    paths: [lyman/parts/otel.py]
    needs: [opentelemetry-exporter-otlp-proto-http, opentelemetry-sdk]
  claude_skill:
    about: the guidance in AGENTS.md as a Claude Code skill
    paths: [/.claude/skills/lyman/SKILL.md, /.claude]
