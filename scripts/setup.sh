# Sourced by the other scripts, from the root of the checkout. Each function installs only what is missing.

# require_packages NAME...: installs Debian packages, or prints the one command that does.
require_packages() {
    local missing=() name
    for name in "$@"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null)" = installed ] || missing+=("$name")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    local as_root=()
    if [ "$(id -u)" != 0 ]; then
        if ! sudo -n true 2>/dev/null; then
            echo "Some system packages are missing. Install them, then run this again:" >&2
            echo "  sudo sh -c 'apt-get update && apt-get install -y --no-install-recommends ${missing[*]}'" >&2
            exit 2
        fi
        as_root=(sudo)
    fi
    echo "Installing system packages: ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# require_environment [EXTRA]: creates .venv, with this checkout installed in it, and puts it on PATH.
require_environment() {
    local target=".${1:+[$1]}" stamp=".venv/installed-${1:-base}" expected
    local python="python$(cat .python-version)"
    if ! [ -x ".venv/bin/$python" ]; then
        if ! "$python" -c '' 2>/dev/null; then
            echo "$python is not on PATH. Install it, as with \`pipx run uv python install ${python#python}\`, then run this again." >&2
            exit 2
        fi
        "$python" -m venv --clear .venv
    fi
    export PATH="$PWD/.venv/bin:$PATH"
    expected=$(sha256sum pyproject.toml)
    if [ "$(cat "$stamp" 2>/dev/null)" != "$expected" ]; then
        echo "Installing sizetool into .venv" >&2
        # An editable install rebuilds on import, so its build requirements must stay in .venv.
        python -c 'import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)["build-system"]["requires"], sep="\n")' \
            <pyproject.toml | pip install --quiet --requirement /dev/stdin
        pip install --quiet --no-build-isolation --config-settings build-dir="$EDITABLE_BUILD_DIRECTORY" \
            --editable "$target"
        echo "$expected" >"$stamp"
    fi
}

EDITABLE_BUILD_DIRECTORY=$(pwd -P)/.venv/build

# run_without_editable_loader COMMAND...: runs COMMAND with sizetool found on sys.path, as a plain directory.
run_without_editable_loader() {
    MESONPY_EDITABLE_SKIP=$EDITABLE_BUILD_DIRECTORY "$@"
}

BASE_PACKAGES=(gcc g++ binutils git cmake ninja-build clang-19)

# require_test_tools: installs every program that the tests and the benchmarks run.
require_test_tools() {
    require_packages "${BASE_PACKAGES[@]}" \
        clang-14 clang-22 clang-format lld lld-19 lld-22 llvm-19 libclang-rt-19-dev mold dwz \
        gcc-arm-none-eabi libnewlib-arm-none-eabi gcc-avr avr-libc gcc-xtensa-lx106 elfutils \
        make meson openssl ccache patch valgrind linux-perf chromium \
        googletest nlohmann-json3-dev llvm-16-dev libmlir-16-dev mlir-16-tools
    require_environment dev
    [ -d .venv/numpy-stubs ] || pip install --quiet --no-deps --target .venv/numpy-stubs 'numpy<2.6'
    scripts/install-mlir .venv/mlir
    export PATH="$PWD/.venv/mlir/bin:$PATH:$PWD/.venv/actionlint/bin"
    if ! command -v actionlint >/dev/null; then
        if command -v micromamba >/dev/null; then
            micromamba create --quiet --yes --prefix "$PWD/.venv/actionlint" --channel conda-forge actionlint >/dev/null
        else
            echo "actionlint is not on PATH, and Debian does not package it: its test runs only in CI." >&2
        fi
    fi
}
