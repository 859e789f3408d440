# docs/updating.md explains the three roles that this file and extensions/ enforce.
# Use no tasks, migrations or Jinja extensions: each of them needs --trust, for ever.

# Older versions misread a multi-line exclusion in silence, and delete owned files.
_min_copier_version: "9.19.1"
_subdirectory: template

_exclude:
  # An update also renders this entry against the old release: never rename the file.
  - "{% include 'extensions/exclude.jinja' %}"
  - __pycache__
  - .*_cache

_external_data:
  planted_manifest: src/{{ package_name }}/lyman/cli/manifest.lock

_message_after_copy: "{% include 'extensions/after_copy.jinja' %}"
_message_after_update: "{% include 'extensions/after_update.jinja' %}"

project_name:
  type: str
  help: What is the project called?
  default: "{% import 'extensions/text.jinja' as text %}{{ text.one_line(_folder_name) or 'my-agent' }}"
  ask: &first_time "{{ ledger is not defined }}"
  validator: "{% import 'extensions/validators.jinja' as check with context %}{{ check.project() }}"

package_name:
  type: str
  help: What is its Python package called? This cannot change later.
  default: "{% import 'extensions/validators.jinja' as check with context %}{{ check.suggested_package() }}"
  ask: *first_time
  validator: "{% import 'extensions/validators.jinja' as check with context %}{{ check.package() }}"

archetype:
  type: str
  help: What does the project's command start?
  choices:
    "repl: a chat in the terminal": repl
    "daemon: a server that answers events": daemon
    "script: one task in, one answer out": script
  default: repl
  ask: *first_time

base_url:
  type: str
  help: Where is your OpenAI-compatible server? Answer "demo" to start without one.
  default: http://localhost:11434/v1
  ask: *first_time
  validator: "{% import 'extensions/validators.jinja' as check with context %}{{ check.url() }}"

model:
  type: str
  help: Which of its models answers?
  default: gemma4:latest
  ask: *first_time
  validator: "{% import 'extensions/validators.jinja' as check with context %}{{ check.model_name() }}"

# Never asked. Unlike `when: false`, `ask: false` passes the value on to an update's last render.
before:
  type: json
  ask: false
  default: "{% include 'extensions/before.jinja' %}"

extras:
  type: str
  help: What else do you want planted? `lyman add` can do it later, and unticking deletes nothing.
  multiselect: true
  choices: "{% include 'extensions/choices.jinja' %}"
  default: []
  validator: "{% import 'extensions/validators.jinja' as check with context %}{{ check.chosen() }}"

# Not a question: the owned files that were there first, noted before anything is written.
found:
  type: json
  when: false
  default: "{% include 'extensions/found.jinja' %}"

---
# Last, so that its exclusions outrank those above.
!include extensions/derived/paths.yml
