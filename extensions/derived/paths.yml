# Written by extensions/regenerate.py.

# Owned files never overwrite a file that was there first.
_skip_if_exists:
  - /.claude/skills/lyman/SKILL.md
  - /.gitignore
  - /AGENTS.md
  - /CLAUDE.md
  - /README.md
  - /pyproject.toml
  - /src/*/__init__.py
  - /src/*/agent.py
  - /src/*/daemon.py
  - /src/*/py.typed
  - /src/*/script.py
  - /src/*/settings.py
  - /src/*/tools.py
  - /src/*/webhook.py
  - /src/*/worker.py
  - /tests/test_agent.py

# Copier deletes, edits and all, whatever the old release renders and this one does not. The only
# part of this release that reaches the old render is the text of its exclusions, so they spell out
# what is still managed and hide the rest of the project's ledger.
_exclude:
  - |
    {% set current = '''
    __init__.py
    cli/__init__.py
    cli/__main__.py
    cli/add.py
    cli/checks.py
    cli/diff.py
    cli/doctor.py
    cli/eject.py
    cli/ledger.py
    cli/list.py
    cli/names.py
    cli/pages/__init__.py
    cli/pages/page.css
    cli/pages/page.html
    cli/pages/page.js
    cli/probe.py
    cli/project.py
    cli/update.py
    cli/upstream.py
    codec/__init__.py
    codec/json.py
    codec/record.py
    codec/repair.py
    codec/schemas.py
    codec/shapes.py
    conversation.py
    database.py
    environment.py
    errors.py
    images.py
    model/__init__.py
    model/assembly.py
    model/calls.py
    model/config.py
    model/demo.py
    model/events.py
    model/exchange.py
    model/failures.py
    model/gang.py
    model/overflow.py
    model/reply.py
    model/request.py
    model/retry.py
    model/send.py
    model/stream.py
    model/text_calls.py
    model/thinking.py
    model/transport.py
    parts/__init__.py
    pipeline/__init__.py
    pipeline/blame.py
    pipeline/handoff.py
    pipeline/pipeline.py
    pipeline/run.py
    pipeline/stages.py
    pipeline/testing.py
    pipeline/workers.py
    runner.py
    shells/__init__.py
    shells/celery/__init__.py
    shells/celery/app.py
    shells/celery/sending.py
    shells/celery/task.py
    shells/command.py
    shells/events.py
    shells/network.py
    shells/script.py
    shells/serving.py
    shells/tcp.py
    shells/webhook.py
    testing.py
    text.py
    tools/__init__.py
    tools/call.py
    tools/definition.py
    tools/execute.py
    tools/gang.py
    tools/portal.py
    tools/signature.py
    turn.py
    '''.split() %}
    {% for path in (ledger | default({})).managed if path.split('/', 3)[3] not in current %}
    /{{ path }}
    {% endfor %}
