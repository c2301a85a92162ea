name: torchtare

# Not pull_request_target: the gate runs the pull request's code, so it must hold no secret and no write access.
on:
  pull_request:

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        with:
          python-version: "3.11"
      - name: Install the project and torchtare
        env:
          TORCHTARE: ${{ vars.TORCHTARE }}
        run: |
          if [ -f requirements.txt ]; then pip install -r requirements.txt; fi
          if [ -f pyproject.toml ] || [ -f setup.py ]; then pip install -e .; fi
          pip install "${TORCHTARE:?set this repository variable to a git URL of torchtare, with a commit}"
      - name: Gate
        run: torchtare gate --html "$RUNNER_TEMP/torchtare.html"
      - uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        if: ${{ !cancelled() }}
        with:
          name: torchtare
          path: ${{ runner.temp }}/torchtare.html
