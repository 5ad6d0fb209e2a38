import os
import subprocess
import sys


def run(script, **environment):
    command = [sys.executable, script]
    return subprocess.check_output(command, env=os.environ | environment, text=True, timeout=600)


def test_sentence_embeddings_find_the_cat(examples):
    _, best, *others = run(examples / "sentence_embeddings.py").splitlines()
    assert "Our cat naps" in best
    assert float(best.split()[0]) > 0.5 > 0.2 > max(float(line.split()[0]) for line in others)


def test_ray_replicas_compile_nothing(examples, tmp_path):
    # These keep Ray on the loopback address. Without the file, it asks which cloud it is in.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    output = run(
        examples / "ray_replicas.py",
        HOME=str(tmp_path),
        RAY_ADDRESS="local",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_USAGE_STATS_ENABLED="0",
    )
    assert "102 images on 2 replicas, which compiled 0 kernels" in output
