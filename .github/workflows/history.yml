name: history

# Gates each push to main, keeps the results on the branch asv-results, and publishes the site.
# The job that runs the project's code can only read. The jobs that can write run none of it.
on:
  push:
    branches: [main]

permissions: {}

concurrency:
  group: history
  cancel-in-progress: false
  queue: max # Otherwise only the latest waiting run is kept, and quick merges would lose their points.

jobs:
  measure:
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
      - name: Restore the history
        run: |
          mkdir -p results/asv
          if git rev-parse --quiet --verify origin/asv-results; then
            git archive origin/asv-results | tar -x -C results/asv
          fi
      - run: pip install nox
      - name: Gate the push against the commit before it, which links the two in the history
        env:
          BEFORE: ${{ github.event.before }}
        run: |
          base=$(git rev-parse --quiet --verify "$BEFORE^{commit}" || git rev-parse HEAD^)
          # A slowdown (1) or a doubt (4) belongs in the history, so neither stops the job.
          nox -s bench -- --base "$base" || case $? in 1 | 4) ;; *) exit 1 ;; esac
      - run: .nox/bench/bin/torchtare report
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: history
          path: results/asv
      - uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
        with:
          path: results/html

  keep:
    needs: measure
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write # to push the branch asv-results
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: history
          path: history
      - name: Commit the history
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          export GIT_DIR="$RUNNER_TEMP/history.git" GIT_WORK_TREE="$PWD/history"
          gh auth setup-git
          git init --quiet --initial-branch asv-results
          git remote add origin "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          if git ls-remote --exit-code --heads origin asv-results; then
            git fetch --quiet --depth 1 origin asv-results
            git reset --quiet FETCH_HEAD
          fi
          git add --ignore-removal -- ':/*.json'
          git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --quiet --allow-empty --message "Add the results of $GITHUB_SHA"
          git push --quiet origin asv-results

  publish:
    needs: measure
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      pages: write # to deploy the site
      id-token: write # to prove to Pages where the deployment comes from
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@cd2ce8fcbc39b97be8ca5fce6e763baed58fa128 # v5.0.0
