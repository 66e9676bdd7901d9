"""What docs/examples/mpi_check.c moves and prints, and how to start its ranks on another host."""

import os

from support.installed import after_mounts

WORDS = 1 + 300 + 5000 + 100003  # its sizes
# What point-to-point and all-to-all bring one rank from one other.
bytes_between_two = 2 * 8 * WORDS

AGENT = '#!/bin/sh\nshift\necho "$*" >{commands}\nread -r status <{statuses}\nexit $status\n'
REMOTE_SHELL = 'read -r command <{commands}; (eval "$command"); echo $? >{statuses}; exec sleep 120'


def assert_checked(output):
    for rank in range(4):
        assert f"rank {rank} of 4: {8 * WORDS * (3 + 4 + 1)} bytes are right" in output


def stand_in_for_ssh(first, second):
    """Returns a program whose command `second` runs, in an environment of its own."""
    pipes = {name: first.folder / name for name in ("commands", "statuses")}
    for pipe in pipes.values():
        os.mkfifo(pipe)
        pipe.chmod(0o666)
    agent = first.folder / "agent"
    agent.write_text(AGENT.format(**pipes))
    agent.chmod(0o755)
    # Some launchers pass on every variable, so both hosts need their links at the same path.
    second.prefix[:0] = after_mounts(("--bind", second.runtime_dir, first.runtime_dir))
    second.spawn("sh", "-c", REMOTE_SHELL.format(**pipes))
    return agent
