"""The build keeps the layers apart: a folder cannot include what it must not use."""
import json
import shlex
import subprocess

import pytest

from support.sandbox import BUILD_DIR

ENGINE = "roce_engine/wire/psn.hpp"
IWARP_ENGINE = "iwarp_engine/wire/fpdu.hpp"
FORBIDDEN = [
    ("verbs_core", ENGINE),
    ("nic_clients", ENGINE),
    ("ports", ENGINE),
    ("iwarp_engine", ENGINE),
    ("verbs_core", IWARP_ENGINE),
    ("nic_clients", IWARP_ENGINE),
    ("roce_engine", IWARP_ENGINE),
    ("iwarp_engine", "ports/port.hpp"),
    ("ports", "link_settings/settings.hpp"),
    ("roce_engine", "ports/port.hpp"),
    ("engine_test", "lab/plan/plan.hpp"),
    ("simulation_test", "lab/plan/plan.hpp"),
    ("uroce-switch", "dpdk_app/link.hpp"),
    ("uroce-switch", "link_settings/settings.hpp"),
    ("uroce-switch", "lab/plan/plan.hpp"),
    ("uroce-lab", "link_settings/settings.hpp"),
    ("nic", "sim/network.hpp"),
    ("verbs_provider", "verbs_core/numbers.hpp"),
]


def finds(target, header):
    """Whether the compiler finds the header with the include paths of the target."""
    commands = json.loads((BUILD_DIR / "compile_commands.json").read_text())
    command = next(each["command"] for each in commands if f"/{target}.dir/" in each["command"])
    paths = [word for word in shlex.split(command) if word.startswith("-I")]
    probe = f'#if __has_include("{header}")\nfound\n#endif\n'
    return "found" in subprocess.run(["c++", "-E", "-P", "-x", "c++", "-", *paths], input=probe,
                                     capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("target, header", FORBIDDEN)
def test_a_layer_cannot_include_what_it_must_not_use(target, header):
    assert not finds(target, header)


@pytest.mark.parametrize("header", sorted({header for _, header in FORBIDDEN}))
def test_each_of_those_headers_is_found_where_it_is_allowed(header):
    assert finds("nic", header) or finds("uroce-lab", header)
