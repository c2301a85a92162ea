name: gpu

# Never for a pull request: a runner of one's own must not run a stranger's code.
on:
  workflow_dispatch:
  push:
    branches: [main]

permissions: {}

concurrency:
  group: gpu  # Two jobs on one card would time each other.

jobs:
  gpu:
    # Set the repository variable GPU_RUNNER to the runner's label.
    if: vars.GPU_RUNNER != ''
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - run: pip install nox
      - run: nox -s gpu
