name: Prepare the runner
description: Gives a hosted Ubuntu runner what the make targets do not install for themselves.

runs:
  using: composite
  steps:
    - name: Make room for the builds
      shell: bash
      run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /usr/local/.ghcup
    # Docker's containerd.io conflicts with the package runc, which the test cluster installs.
    - name: Remove Docker's containerd
      shell: bash
      run: |
        if dpkg --status containerd.io >/dev/null 2>&1; then
          sudo apt-get remove --yes containerd.io
        fi
    - name: Let the tests' other users reach the build
      shell: bash
      run: chmod o+x "$HOME"
    - name: Install Rust
      shell: bash
      env:
        TOOLCHAIN: "1.95"
      run: |
        rustup toolchain install "$TOOLCHAIN" --profile minimal --component clippy,rustfmt
        rustup default "$TOOLCHAIN"
        echo CARGO_INCREMENTAL=0 >>"$GITHUB_ENV"
    - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
      with:
        init-shell: none
        generate-run-shell: false
