name: gate

# Not pull_request_target: the gate runs the pull request's code, so it must hold no secret and no write access.
on:
  pull_request:
  merge_group:

permissions: {}

concurrency:
  group: gate-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - run: pip install nox
      - name: Compare the merge commit with its first parent, or with the merge queue's base
        env:
          BASE: ${{ github.event.merge_group.base_sha || 'HEAD^1' }}
        run: nox -s bench -- --base "$BASE" --html "$RUNNER_TEMP/gate.html"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: ${{ !cancelled() }}
        with:
          name: gate
          path: ${{ runner.temp }}/gate.html
