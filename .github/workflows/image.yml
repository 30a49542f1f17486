name: Worker image

on:
  push:
    branches: [main]
  pull_request:
    paths: [Dockerfile, .dockerignore, MANIFEST.in, setup.py, pyproject.toml, .github/workflows/image.yml]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  image:
    name: Built on ${{ matrix.system }}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04, ubuntu-24.04-arm] # the second stands in for Apple silicon
    steps:
      - uses: actions/checkout@v7
      - if: runner.arch == 'ARM64'
        uses: docker/setup-qemu-action@v4
        with:
          platforms: amd64
      - run: docker build --tag beam-nb .
      - name: The image is for x86-64, and still starts as a Beam worker
        run: |
          found=$(docker image inspect --format '{{.Architecture}} {{index .Config.Entrypoint 0}}' beam-nb)
          echo "$found"
          test "$found" = "amd64 /opt/apache/beam/boot"
      - name: The README's commands run in it
        run: docker run --rm --platform linux/amd64 --volume "$PWD:/checkout:ro" --entrypoint /checkout/.ci/try-installed beam-nb
