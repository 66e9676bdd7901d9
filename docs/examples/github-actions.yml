# Runs a project's RDMA tests on a runner that has no RDMA hardware. Copy it into .github/workflows.
#
# Put the tarball from `./dev tarball` where the runner can fetch it, such as in a release of your
# repository. Then set the repository's variables UROCE_URL and UROCE_SHA256.
name: RDMA tests

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    container: debian:13
    timeout-minutes: 30
    steps:
      - name: Install the project's packages
        run: |
          apt-get update
          apt-get install -y --no-install-recommends \
              ca-certificates curl gcc libc6-dev make libibverbs-dev librdmacm-dev

      - uses: actions/checkout@v4

      - name: Unpack uroce
        env:
          UROCE_URL: ${{ vars.UROCE_URL }}
          UROCE_SHA256: ${{ vars.UROCE_SHA256 }}
        run: |
          mkdir "$RUNNER_TEMP/uroce"
          cd "$RUNNER_TEMP/uroce"
          curl --fail --silent --show-error --location --output uroce.tar.gz "$UROCE_URL"
          echo "$UROCE_SHA256  uroce.tar.gz" | sha256sum --check
          tar --extract --file uroce.tar.gz --strip-components 1
          echo "$PWD/bin" >> "$GITHUB_PATH"

      - name: Build
        run: make

      # This fails if the tests pass without moving a RoCE packet, as when they skip themselves.
      - name: Test
        run: uroce run --require-traffic -- make test
