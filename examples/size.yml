# Copy to .github/workflows/size.yml, and replace OWNER with the account that holds sizetool.
name: Size

on:
  push:
    branches: [main]
  pull_request:
  merge_group:
  workflow_dispatch: # makes a new baseline, if the last one has expired

permissions:
  contents: read
  actions: read # the baseline is an artifact of an earlier run
  pull-requests: write # the comment

# Two runs for one pull request would race to write its comment. Every push to main leaves a baseline.
concurrency:
  group: size-${{ github.event_name }}-${{ github.event.pull_request.number || github.sha }}
  cancel-in-progress: true

jobs:
  size:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Build
        # The configuration that you ship, with -g added. RelWithDebInfo has other optimisation flags.
        run: |
          export CFLAGS="$CFLAGS -g" CXXFLAGS="$CXXFLAGS -g"
          cmake -B build -G Ninja -DCMAKE_BUILD_TYPE=Release
          cmake --build build
      - uses: OWNER/sizetool@main
        with:
          binaries: build/app
          max-growth: 2%
          build: build
          allow-missing-baseline: ${{ github.event_name == 'push' || github.event_name == 'workflow_dispatch' }}
