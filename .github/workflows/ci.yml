name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # The data folder is not in the repository, and no test may skip in CI. See CONTRIBUTING.md.
      - name: Unpack the shared data beside the checkout
        env:
          ARCHIVE: ${{ vars.SHARED_DATA_URL }}
        run: |
          mkdir ../shared
          curl -fsSL "${ARCHIVE:?set the repository variable SHARED_DATA_URL}" | tar -xz -C ../shared
      - run: .ci/run
