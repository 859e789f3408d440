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
  - /src/*/batch.py
  - /src/*/daemon.py
  - /src/*/display/__init__.py
  - /src/*/mcp_server.py
  - /src/*/py.typed
  - /src/*/repl.py
  - /src/*/script.py
  - /src/*/settings.py
  - /src/*/tools.py
  - /src/*/webhook.py
  - /src/*/worker.py
  - /tests/test_agent.py
  - /training/train.py

# Copier deletes, edits and all, whatever the old release renders and this one does not. The only
# part of this release that reaches the old render is the text of its exclusions, so they spell out
# what is still managed and hide the rest of the old release's plan.
_exclude:
  - |
    {% import 'extensions/plan.jinja' as plan with context %}
    {% set current = '''
    .gitattributes
    .gitignore
    __init__.py
    bulk/__init__.py
    bulk/cells.py
    bulk/chat.py
    bulk/index.py
    bulk/labels.py
    bulk/lines.py
    bulk/outage.py
    bulk/parallel.py
    bulk/progress.py
    bulk/rows.py
    bulk/sources.py
    bulk/table.py
    bulk/workbook.py
    cli/__init__.py
    cli/__main__.py
    cli/add.py
    cli/artifacts.py
    cli/build_hook.py
    cli/checks.py
    cli/diagram.py
    cli/digests.py
    cli/doctor.py
    cli/eval/__init__.py
    cli/eval/cases.py
    cli/eval/checks.py
    cli/eval/fields.py
    cli/eval/options.py
    cli/eval/report.py
    cli/eval/stages.py
    cli/eval/statistics.py
    cli/eval/terminal.py
    cli/eval/trials.py
    cli/eval/variants.py
    cli/export.py
    cli/ledger.py
    cli/live/__init__.py
    cli/live/probes.py
    cli/manifest.lock
    cli/pages/__init__.py
    cli/pages/diagram.css
    cli/pages/diagram.js
    cli/pages/diagram_page.js
    cli/pages/eval.css
    cli/pages/eval.js
    cli/pages/eval_cases.js
    cli/pages/eval_plots.js
    cli/pages/page.css
    cli/pages/page.html
    cli/pages/page.js
    cli/pages/view.css
    cli/pages/view.js
    cli/pages/view_steps.js
    cli/pages/view_turn.js
    cli/probe.py
    cli/project.py
    cli/replay.py
    cli/sessions.py
    cli/shell_circuit.py
    cli/train.py
    cli/training/__init__.py
    cli/training/dataset.py
    cli/training/lessons.py
    cli/training/next_steps.py
    cli/training/rehearsal.py
    cli/tune/__init__.py
    cli/tune/advice.py
    cli/tune/search.py
    cli/tune/settings.py
    cli/update.py
    cli/upstream.py
    cli/view.py
    codec/__init__.py
    codec/hints.py
    codec/json.py
    codec/models.py
    codec/portable.py
    codec/prose.py
    codec/record.py
    codec/repair.py
    codec/schemas.py
    codec/shapes.py
    codec/typed.py
    conversation.py
    events.py
    host/__init__.py
    host/database.py
    host/images.py
    host/private.py
    host/secrets.py
    host/state.py
    model/__init__.py
    model/config.py
    model/exchange.py
    model/gang.py
    model/guards.py
    model/reply.py
    model/retry.py
    model/wire/__init__.py
    model/wire/call_syntax.py
    model/wire/calls.py
    model/wire/request.py
    model/wire/response.py
    model/wire/screen.py
    model/wire/server.py
    model/wire/stream.py
    model/wire/text_calls.py
    model/wire/thinking.py
    model/wire/transport.py
    model/wire/window.py
    parts/__init__.py
    parts/approval.py
    parts/cache.py
    parts/check.py
    parts/confidence.py
    parts/context/__init__.py
    parts/context/fitting.py
    parts/context/summary.py
    parts/context/tokens.py
    parts/examples/__init__.py
    parts/examples/embeddings.py
    parts/examples/labelled.py
    parts/examples/search.py
    parts/examples/source.py
    parts/examples/vote.py
    parts/fallback.py
    parts/layers.py
    parts/mcp/__init__.py
    parts/mcp/address.py
    parts/mcp/connection.py
    parts/mcp/tools.py
    parts/otel.py
    parts/sessions/__init__.py
    parts/sessions/history.py
    parts/sessions/store.py
    parts/structured.py
    parts/subagent.py
    parts/text_tools.py
    parts/trained.py
    pipeline/__init__.py
    pipeline/handoff.py
    pipeline/pipeline.py
    pipeline/run.py
    pipeline/stages.py
    pipeline/testing.py
    pipeline/traits.py
    pipeline/workers.py
    replay/__init__.py
    replay/difference.py
    replay/playback.py
    replay/player.py
    replay/turns.py
    roles.py
    ruff.toml
    runner.py
    scope.py
    shells/__init__.py
    shells/batch/__init__.py
    shells/batch/answerers.py
    shells/batch/formats.py
    shells/batch/items.py
    shells/batch/maker.py
    shells/batch/restarts.py
    shells/batch/results.py
    shells/batch/run.py
    shells/batch/source.py
    shells/celery/__init__.py
    shells/celery/app.py
    shells/celery/sending.py
    shells/celery/task.py
    shells/command.py
    shells/events.py
    shells/mcp_server.py
    shells/network.py
    shells/repl/__init__.py
    shells/repl/chat.py
    shells/repl/commands.py
    shells/repl/console.py
    shells/repl/keyboard.py
    shells/repl/owned.py
    shells/repl/prompt.py
    shells/repl/screen.py
    shells/repl/strays.py
    shells/repl/watch.py
    shells/repl/widgets.py
    shells/script.py
    shells/serving.py
    shells/tcp.py
    shells/webhook/__init__.py
    shells/webhook/openai.py
    shells/webhook/pacing.py
    shells/webhook/requests.py
    testing.py
    text.py
    tools/__init__.py
    tools/call.py
    tools/definition.py
    tools/execute.py
    tools/gang.py
    tools/gate.py
    tools/portal.py
    tools/results.py
    tools/signature.py
    tools/threads.py
    trace/__init__.py
    trace/calls.py
    trace/format.py
    trace/outline.py
    trace/reader.py
    trace/recorder.py
    trace/recording.py
    trace/stages.py
    trace/writer.py
    turn.py
    '''.split() %}
    {% for path in plan.managed if path.split('/', 3)[3] not in current %}
    /{{ path }}
    {% endfor %}
