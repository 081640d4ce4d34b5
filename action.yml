name: sizetool
description: Checks binaries against size budgets, and names the cause of their growth
branding:
  icon: minimize-2
  color: blue

inputs:
  binaries:
    description: The files to check, one path a line
    required: true
  max-growth:
    description: A limit such as 2% or 4KiB, beside the budgets in sizetool.toml
  config:
    description: The file of budgets, if it is not the nearest sizetool.toml
  name:
    description: Keeps the baselines and comments of several jobs apart
    default: default
  allow-missing-baseline:
    description: Where there is no baseline yet, check only the absolute limits
    default: "false"
  skip-other-binaries:
    description: Leave the budgets of other binaries to other jobs
    default: "false"
  accept:
    description: A reason to accept the growth
  renames:
    description: OLD=NEW for each binary that was renamed, one a line
  build:
    description: The build directory. On failure, it is searched for a noinline patch
  all:
    description: Let that search also try code with no reason to be cold
    default: "false"
  comment:
    description: Keep one comment on the pull request up to date
    default: "true"
  token:
    description: Reads artifacts and commits, and writes the comment
    default: ${{ github.token }}

outputs:
  passed:
    description: true or false
    value: ${{ steps.check.outputs.passed }}
  delta:
    description: The change in size, in bytes; empty without a baseline
    value: ${{ steps.check.outputs.delta }}
  reports:
    description: A directory with sizetool.json, sizetool.xml (JUnit) and any patches
    value: ${{ steps.check.outputs.reports }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: "3.15"
        update-environment: false

    - name: Install sizetool
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      # -I keeps the checkout, which is the current directory, off Python's module path.
      run: |
        venv=$RUNNER_TEMP/sizetool-venv
        if [ -x "$venv/bin/sizetool-script" ]; then exit 0; fi
        # In a container, the tool cache is not at the path where this Python looks for libpython.
        library_directory=$(dirname "$(dirname "$(readlink -f "$PYTHON")")")/lib

        # The extension modules are for this machine. The job's CC, CFLAGS, AR, PKG_CONFIG_PATH and the like,
        # and the start of its PATH, may be for another. Only the settings for downloads are inherited.
        environment=("PATH=/usr/bin:/bin:$PATH" "LD_LIBRARY_PATH=$library_directory")
        for name in $(compgen -e); do
          case $name in
            PIP_*INDEX* | PIP_FIND_LINKS | PIP_TRUSTED_HOST | PIP_*CERT | PIP_*TIMEOUT | PIP_RETRIES | \
              PIP_CONFIG_FILE | PIP_*CACHE_DIR | *_proxy | *_PROXY | SSL_CERT_* | *_CA_BUNDLE | NETRC | \
              HOME | XDG_* | TMPDIR)
              environment+=("$name=${!name}") ;;
            CC_FOR_BUILD) environment+=("CC=$CC_FOR_BUILD") ;;
          esac
        done
        env -i "${environment[@]}" "$PYTHON" -I -m venv --clear "$venv"
        if ! env -i "${environment[@]}" "$venv/bin/python" -I -m pip install --quiet "$GITHUB_ACTION_PATH"; then
          echo "::error::sizetool could not be installed. It needs PyPI, and a C compiler for the runner" \
            "itself: install gcc in the job's container, or name a compiler in CC_FOR_BUILD."
          exit 1
        fi

        # A launcher sets the library path, so that the job's other steps keep theirs.
        mv "$venv/bin/sizetool" "$venv/bin/sizetool-script"
        {
          echo '#!/usr/bin/env bash'
          echo 'unset PYTHONHOME _PYTHON_HOST_PLATFORM _PYTHON_SYSCONFIGDATA_NAME'
          printf 'export LD_LIBRARY_PATH=%q${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}\n' "$library_directory"
          printf 'exec %q -I %q "$@"\n' "$venv/bin/python" "$venv/bin/sizetool-script"
        } > "$venv/bin/sizetool"
        chmod +x "$venv/bin/sizetool"

    - id: check
      name: Check sizes
      shell: bash
      env:
        SIZETOOL_BINARIES: ${{ inputs.binaries }}
        SIZETOOL_MAX_GROWTH: ${{ inputs.max-growth }}
        SIZETOOL_CONFIG: ${{ inputs.config }}
        SIZETOOL_NAME: ${{ inputs.name }}
        SIZETOOL_ALLOW_MISSING_BASELINE: ${{ inputs.allow-missing-baseline }}
        SIZETOOL_SKIP_OTHER_BINARIES: ${{ inputs.skip-other-binaries }}
        SIZETOOL_ACCEPT: ${{ inputs.accept }}
        SIZETOOL_RENAMES: ${{ inputs.renames }}
        SIZETOOL_BUILD: ${{ inputs.build }}
        SIZETOOL_ALL: ${{ inputs.all }}
        SIZETOOL_COMMENT: ${{ inputs.comment }}
        SIZETOOL_TOKEN: ${{ inputs.token }}
      run: '"$RUNNER_TEMP/sizetool-venv/bin/sizetool" action'

    - name: Keep the baseline
      if: ${{ !cancelled() && steps.check.outputs.baseline != '' }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ steps.check.outputs.artifact }}
        path: ${{ steps.check.outputs.baseline }}
        compression-level: 0
        overwrite: true
