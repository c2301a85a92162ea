name: torchtare
description: Fail a pull request that makes PyTorch instrumentation cost more.

inputs:
  command:
    description: gate, run or merge.
    default: gate
  args:
    description: The command's suites and flags. Quotes group words as in a shell; nothing is expanded.
    default: ""
  base:
    description: The gate's base. By default, the merge base with the branch that the pull request targets.
    default: ${{ github.event.merge_group.base_sha }}
  python:
    description: The interpreter that has your project's dependencies and its torch. torchtare is installed into it.
    default: python
  working-directory:
    description: The folder to run in, for a project that is not at the repository's top.
    default: .
  token:
    description: Used only to deepen a shallow clone, and never passed to the code that is measured.
    default: ${{ github.token }}

outputs:
  json:
    description: The path of the JSON report.
    value: ${{ steps.torchtare.outputs.json }}
  html:
    description: The path of the HTML page.
    value: ${{ steps.torchtare.outputs.html }}

runs:
  using: composite
  steps:
    - name: Fetch the base and the commits since
      if: inputs.command == 'gate'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        TOKEN: ${{ inputs.token }}
      run: |
        [ "$(git rev-parse --is-shallow-repository)" = true ] || exit 0
        wanted=("$(git rev-parse HEAD)")
        if [ -n "${GITHUB_BASE_REF:-}" ]; then
          wanted+=("+refs/heads/$GITHUB_BASE_REF:refs/remotes/origin/$GITHUB_BASE_REF")
        fi
        # The empty value first drops any header that the checkout left, since the server refuses two.
        header="http.$GITHUB_SERVER_URL/.extraheader"
        GIT_CONFIG_COUNT=2 GIT_CONFIG_KEY_0=$header GIT_CONFIG_VALUE_0='' GIT_CONFIG_KEY_1=$header \
          GIT_CONFIG_VALUE_1="AUTHORIZATION: basic $(printf 'x-access-token:%s' "$TOKEN" | base64 | tr -d '\n')" \
          git fetch --quiet --no-tags --unshallow origin "${wanted[@]}"

    - name: Install torchtare
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ inputs.python }}
      run: |
        if "$PYTHON" -I -m pip --version > /dev/null 2>&1; then
          installer() { "$PYTHON" -I -m pip "$@"; }
        elif command -v uv > /dev/null; then
          installer() { uv pip "$@" --python "$("$PYTHON" -I -c 'import sys; print(sys.executable)')"; }
        else
          "$PYTHON" -I -m ensurepip > /dev/null
          installer() { "$PYTHON" -I -m pip "$@"; }
        fi
        installed=$(mktemp "$RUNNER_TEMP/installed.XXXXXX")
        installer list --format=freeze | sed '/^torchtare==/d' > "$installed"
        if ! grep -q '^torch==' "$installed"; then
          echo "::warning::the input 'python' names an interpreter without torch, so the newest is installed, with CUDA"
        fi
        if ! installer install --quiet --constraint "$installed" "$GITHUB_ACTION_PATH"; then
          echo "::warning::torchtare does not fit the project's versions, so only torch and NumPy keep theirs"
          sed -i -E '/^(torch|numpy)==/!d' "$installed"
          installer install --constraint "$installed" "$GITHUB_ACTION_PATH"
        fi

    - name: Run torchtare
      id: torchtare
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ inputs.python }}
        COMMAND: ${{ inputs.command }}
        ARGS: ${{ inputs.args }}
        BASE: ${{ inputs.base }}
      run: |
        folder=$(mktemp -d "$RUNNER_TEMP/torchtare.XXXXXX")
        json="$folder/torchtare-${folder##*.}.json"
        html="${json%.json}.html"
        printf 'json=%s\nhtml=%s\n' "$json" "$html" >> "$GITHUB_OUTPUT"
        "$PYTHON" -I -c 'import os, shlex; [print(word, end="\0") for word in shlex.split(os.environ["ARGS"])]' > "$folder/words"
        words=("$COMMAND" "--json=$json" "--html=$html")
        if [ "$COMMAND" = gate ] && [ -n "$BASE" ]; then words+=("--base=$BASE"); fi
        while IFS= read -r -d '' word; do words+=("$word"); done < "$folder/words"
        # Isolated, so that no file of the checkout can stand in for torchtare or its libraries.
        exec "$PYTHON" -I -m torchtare "${words[@]}"
