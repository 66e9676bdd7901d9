"""What docs/examples/mpi_check.c moves and prints, and how to start its ranks on another host."""

import os

WORDS = 1 + 300 + 5000 + 100003  # its sizes
# What point-to-point and all-to-all bring one rank from one other.
bytes_between_two = 2 * 8 * WORDS

AGENT = '#!/bin/sh\nshift\necho "$*" >{pipe}\n'
REMOTE_SHELL = 'read -r command <{pipe} && eval "$command" && exec sleep 120'


def assert_checked(output):
    for rank in range(4):
        assert f"rank {rank} of 4: {8 * WORDS * (3 + 4 + 1)} bytes are right" in output


def stand_in_for_ssh(first, second):
    """Returns a program whose command `second` runs, in an environment of its own."""
    pipe, agent = first.folder / "pipe", first.folder / "agent"
    os.mkfifo(pipe)
    pipe.chmod(0o666)
    agent.write_text(AGENT.format(pipe=pipe))
    agent.chmod(0o755)
    second.spawn("sh", "-c", REMOTE_SHELL.format(pipe=pipe))
    return agent
