name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # Copier clones the repository
      - uses: astral-sh/setup-uv@v6
      - uses: mamba-org/setup-micromamba@v2 # fetches the Windows Python that runs under Wine
        with:
          init-shell: none
      - run: bash .ci/run

  # The other folders of tests need Linux: its signals, /proc, Redis and browsers.
  other-systems:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - run: uv run pytest -n auto tests/runtime tests/windows/test_shells.py tests/windows/test_commands.py
        env:
          PYTHONUTF8: "1" # for the tests' own files: the agents that they start do not get it
      - name: Plant an agent and ask it, from PowerShell
        shell: pwsh
        run: |
          uvx copier copy -l -d archetype=script . ../my-agent
          $env:LYMAN_BASE_URL = "demo"; uv run --project ../my-agent my-agent "what time is it?"
