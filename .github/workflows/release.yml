name: Release

on:
  push:
    tags: ["v*"]
  # Builds the packages, and publishes nothing.
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { machine: x86_64, arch: amd64, runner: ubuntu-24.04 }
          - { machine: aarch64, arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      MACHINE: ${{ matrix.machine }}
      ARCH: ${{ matrix.arch }}
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: make static
      - name: Check that the tag is the binary's version
        if: github.ref_type == 'tag'
        run: test "$("dist/$MACHINE/pullprobe" --version)" = "pullprobe ${GITHUB_REF_NAME#v}"
      - name: Test the static binary on a sealed node
        run: PULLPROBE_TEST_BINARY="$PWD/dist/$MACHINE/pullprobe" make test-node ONLY=healthy
      - run: cp "dist/$MACHINE/pullprobe" "dist/pullprobe-linux-$ARCH"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ matrix.machine }}
          path: dist/pullprobe-linux-*
          if-no-files-found: error

  # The image and the Ansible collection each hold both binaries.
  package:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: "{x86_64,aarch64}"
          path: builds
          merge-multiple: true
      - run: >-
          make dist MACHINES="x86_64 aarch64"
          BINARY_x86_64=builds/pullprobe-linux-amd64 BINARY_aarch64=builds/pullprobe-linux-arm64
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: packages
          path: dist/pullprobe[-_]*
          if-no-files-found: error

  client:
    strategy:
      matrix:
        include:
          - { arch: amd64, target: x86_64-apple-darwin }
          - { arch: arm64, target: aarch64-apple-darwin }
    runs-on: macos-15
    timeout-minutes: 45
    env:
      ARCH: ${{ matrix.arch }}
      TARGET: ${{ matrix.target }}
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET"
      - run: cargo build --locked --release --no-default-features --target "$TARGET"
      - run: cp "target/$TARGET/release/pullprobe" "pullprobe-darwin-$ARCH"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: darwin-${{ matrix.arch }}
          path: pullprobe-darwin-*
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: [package, client]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      # To sign the provenance, and to store it.
      id-token: write
      attestations: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          path: dist
          merge-multiple: true
      - name: Make the plugin's archives and the checksums
        working-directory: dist
        run: |
          cp ../deploy/kubernetes/pullprobe.yaml .
          releases=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases
          ../packaging/plugin "${GITHUB_REF_NAME#v}" "$releases/download/$GITHUB_REF_NAME" .
          sha256sum pullprobe* kubectl-* >SHA256SUMS
      - name: Attest where each file was built
        id: provenance
        uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        with:
          subject-checksums: dist/SHA256SUMS
      - name: Draft the release
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
          BUNDLE: ${{ steps.provenance.outputs.bundle-path }}
        run: |
          cp "$BUNDLE" provenance.sigstore.json
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes \
            pullprobe* kubectl-* SHA256SUMS provenance.sigstore.json
