# Builds the wheels, the Debian packages and the container image. A tag such as v0.2.0 also publishes them.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: The tag is the version in Cargo.toml
        if: github.ref_type == 'tag'
        run: cargo pkgid | grep -E "[#@]${GITHUB_REF_NAME#v}\$"
      - run: cargo test --locked --workspace

  build:
    strategy:
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: PyO3/maturin-action@v1
        with:
          args: --profile dist --out dist
          rust-toolchain: "1.95"
          # An old glibc, so that the binary also runs on older systems.
          manylinux: "2_28"
      - name: Install the wheel, and hold a conversation with a plugin
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install dist/*.whl
          packaging/try-installed "$RUNNER_TEMP/venv/bin/lanegate"
      - name: Pack the same binary for Debian, and try that
        if: runner.os == 'Linux'
        run: |
          sudo chown -R "$USER" dist
          package="$(packaging/build-deb "$RUNNER_TEMP/venv/bin/lanegate" dist)"
          sudo apt-get install -y "$package"
          packaging/try-installed /usr/bin/lanegate
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.os }}
          path: dist

  image:
    needs: [check, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: docker build -f config/Dockerfile -t lanegate .
      - run: docker run --rm lanegate chat -q hello | grep hello
      - name: Push it
        if: github.ref_type == 'tag'
        env:
          TOKEN: ${{ github.token }}
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker tag lanegate "$image"
          docker push "$image"

  publish:
    if: github.ref_type == 'tag'
    needs: [check, build, image]
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: write
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          pattern: dist-*
          merge-multiple: true
      - name: Attach the files to a release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          (cd dist && sha256sum -- *) >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" dist/* SHA256SUMS --repo "$GITHUB_REPOSITORY" \
            --notes "CHANGELOG.md says what to do when you upgrade."
          rm dist/*.deb
      - uses: pypa/gh-action-pypi-publish@release/v1
