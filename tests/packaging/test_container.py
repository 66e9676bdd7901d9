"""The Containerfile, built and run by buildah on a bootstrapped Debian. Nothing is pulled."""

import json
import re

from support.debian import bare_debian, needs
from support.installed import SOURCE_DIR, compiler_cache, output_of, slow

pytestmark = slow

RPING = """
    uroce link add uroce0
    trap 'uroce link del uroce0' EXIT
    uroce run -- rping -s -a 127.0.0.1 -V -C 3 &
    until uroce stat uroce0 --json | grep -Eq '"cm_listeners": ?1'; do kill -0 $!; sleep 0.1; done
    uroce run -- rping -c -a 127.0.0.1 -V -v -C 3
    wait $!
    uroce stat uroce0 --json"""


def test_the_image_runs_rping_as_nobody(tmp_path):
    needs("buildah")

    def buildah(*words):
        return output_of("buildah", "--root", tmp_path / "images", "--runroot", tmp_path / "run",
                         "--storage-driver", "vfs", *words).strip()

    with bare_debian("bookworm") as root:
        base = buildah("from", "scratch")
        buildah("add", base, root, "/")
        buildah("commit", "--rm", base, "localhost/base")
    try:
        buildah("build", "--isolation", "chroot", "--pull-never", "--tag", "localhost/uroce",
                "--build-arg", "BASE=localhost/base",
                "--volume", f"{compiler_cache()}:/root/.cache/ccache", SOURCE_DIR)
        container = buildah("from", "--pull-never", "localhost/uroce")
        run = ["run", "--isolation", "chroot", "--user", "nobody", container, "--"]
        image = json.loads(buildah("inspect", "--type", "image", "localhost/uroce"))
        assert "PORT_ACTIVE" in buildah(*run, *image["OCIv1"]["config"]["Cmd"])
        output = buildah(*run, "env", "UROCE_RUNTIME_DIR=/tmp/rping", "sh", "-ec", RPING)
        assert output.count("ping data") == 3
        assert int(re.search(r'"rx_roce_packets": ?(\d+)', output)[1]) >= 3 * 6
    finally:
        buildah("rm", "--all")
        buildah("rmi", "--all")
