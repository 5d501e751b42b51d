name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # The tests that need the shared data or the deep extra skip here, and say so.
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.12", "3.13", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    env:
      # The manual's examples print Greek letters, which a pipe on Windows otherwise refuses.
      PYTHONUTF8: "1"
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      # LightGBM's wheel leaves OpenMP to the system.
      - if: runner.os == 'macOS'
        run: brew install libomp
      - run: python -m pip install -e ".[test]"
      - run: python -m pytest -n auto

  # No test may skip here, so it needs the data folder, which is not in the repository. See CONTRIBUTING.md.
  everything:
    if: vars.SHARED_DATA_URL != ''
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Unpack the shared data beside the checkout
        shell: bash
        env:
          ARCHIVE: ${{ vars.SHARED_DATA_URL }}
        run: |
          mkdir ../shared
          curl -fsSL "$ARCHIVE" | tar -xz -C ../shared
      - run: .ci/run
