import re
import subprocess
import sys

import pytest

# Runs a command in a network of its own, which has only the loopback address.
ISOLATED = [
    "unshare",
    "--net",
    "--map-root-user",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
]


def run(*command):
    return subprocess.check_output(command, text=True, timeout=600)


def test_sentence_embeddings_find_the_cat(examples):
    _, best, *others = run(sys.executable, examples / "sentence_embeddings.py").splitlines()
    assert "Our cat naps" in best
    assert float(best.split()[0]) > 0.5 > 0.2 > max(float(line.split()[0]) for line in others)


def test_ray_replicas_compile_nothing_and_stay_on_loopback(examples, tmp_path):
    if subprocess.run([*ISOLATED, "true"]).returncode != 0:
        pytest.skip("this user cannot make a network namespace")
    log = tmp_path / "sockets"
    watched = ["strace", "--seccomp-bpf", "-fqq", "-e", "trace=connect,bind", "-o", log]
    output = run(*ISOLATED, *watched, sys.executable, examples / "ray_replicas.py")
    assert "26 batches on 2 replicas, which compiled 0 kernels" in output
    addresses = set(re.findall(r'AF_INET.*"([0-9a-f:.]+)"', log.read_text()))
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
