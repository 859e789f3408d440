# What can be planted. Everything in template/ that nothing here claims is always planted; files
# under lyman/ are managed and the rest are owned. After changing template/ or this file, run
# `python extensions/regenerate.py`.
#
# A path is a file, a folder or a pattern, relative to the package, or to the project if it starts
# with a slash. An extra's first path is the file that stands for it. `uses` names the extras and
# the shared pieces that are planted with it.
# Never remove an extra: Copier would reset the whole answer of everyone who had ticked it.

python: "3.15"
needs: [anyio>=4.17, fastjsonschema>=2.23, filelock>=4.7, httpx>=0.29, msgspec>=0.23]
dev_needs: [click>=8.5, copier>=9.19.1, mypy>=2.5, packaging>=26.3, pathspec>=1.1, pytest>=9.2, pyyaml>=6.0.5, ruff>=0.17, types-pyyaml]
# A plain turn runs without these, so doctor notes that one is missing, and does not fail.
imported_on_use: [filelock>=4.7, openpyxl>=3.1]

extras:
  repl:
    about: a chat in the terminal
    paths: [repl.py, display, lyman/shells/repl]
    needs: [prompt-toolkit>=3.0.53]
  daemon:
    about: a server that answers one line over TCP
    paths: [daemon.py, lyman/shells/tcp.py]
    uses: [server_network]
  script:
    about: one task in, one answer out
    paths: [script.py, lyman/shells/script.py]
  batch:
    about: a file of items in, a file of results out, resumable
    paths: [batch.py, lyman/shells/batch]
    uses: [bulk]
    needs: [openpyxl>=3.1]
  webhook:
    about: a server that answers events over HTTP
    paths: [webhook.py, lyman/shells/webhook]
    uses: [server_network]
    needs: [starlette>=1.11, uvicorn>=0.59]
  celery:
    about: workers on any number of machines
    paths: [worker.py, lyman/shells/celery]
    uses: [server_events]
    needs: ["celery[redis]>=5.7"]
  mcp:
    about: tools from MCP servers
    paths: [lyman/parts/mcp/__init__.py, lyman/parts/mcp]
    needs: [mcp>=2.4]
  mcp_server:
    about: the agent as a tool for any MCP client
    paths: [mcp_server.py, lyman/shells/mcp_server.py]
    needs: [mcp>=2.4]
  otel:
    about: OpenTelemetry spans for turns, model calls and tools
    paths: [lyman/parts/otel.py]
    needs: [opentelemetry-exporter-otlp-proto-http>=1.46, opentelemetry-sdk>=1.46]
  lab:
    about: lyman eval, view and doctor --live, and the web pages
    paths:
      - lyman/cli/eval/__init__.py
      - lyman/cli/eval
      - lyman/cli/live
      - lyman/cli/view.py
      - lyman/cli/pages
    uses: [bulk]
  learn:
    about: examples from your labelled cases, confidence, and lyman tune, export and train
    paths:
      - lyman/parts/examples/__init__.py
      - lyman/parts/examples
      - lyman/parts/trained.py
      - lyman/parts/confidence.py
      - lyman/cli/tune
      - lyman/cli/export.py
      - lyman/cli/train.py
      - lyman/cli/training
      - /training
    uses: [lab]
    needs: [numpy>=2.6, openpyxl>=3.1]
  claude_skill:
    about: the guidance in AGENTS.md as a Claude Code skill
    paths: [/.claude/skills/lyman/SKILL.md, /.claude]

# Nobody chooses these: each comes with the extras that use it.
shared:
  bulk:
    paths: [lyman/bulk]
    dev_needs: [openpyxl>=3.1, types-openpyxl]
  server_events:
    paths: [lyman/shells/events.py]
  server_network:
    paths: [lyman/shells/serving.py, lyman/shells/network.py]
    uses: [server_events]
