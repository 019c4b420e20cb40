# A tag such as v0.1.0 makes a draft release, with a wheel and an archive for each system.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        # The oldest Ubuntu on offer, since the program needs the glibc that it was built with.
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Compare the tag with the version
        run: grep -qx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Build the wheel, and run the demo from it
        run: scripts/wheel
      - name: Pack the archive
        run: |
          name="piecework-$GITHUB_REF_NAME-$(rustc --print host-tuple)"
          target/release/piecework man "$name/man/man1"
          cp target/release/piecework LICENSE README.md CHANGELOG.md "$name"
          tar -czf "target/wheels/$name.tar.gz" "$name"
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.os }}
          path: target/wheels/*

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum piecework-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." piecework-* SHA256SUMS
