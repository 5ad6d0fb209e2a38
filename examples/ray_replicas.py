"""Batch inference over Ray replicas that all start from one bundle and compile nothing.

pip install ray
python ray_replicas.py

It starts a Ray of its own that talks to nothing but the loopback address. On a cluster, call
`ray.init(address)` in place of `start_private_ray`. For replicas on GPUs, write the bundle for
their chip, load it with their target, and give `Replica` `num_gpus=1`.
"""

import os
import site
import tempfile
from pathlib import Path
from typing import Any

import hotshape
import numpy as np
from numpy.typing import NDArray

REPLICAS = 2
LARGEST_BATCH = 4


class Replica:
    def __init__(self, model: hotshape.Model) -> None:
        self.model = model

    def infer(self, batch: NDArray[np.float32]) -> Any:
        return self.model(batch)[0]

    def kernels_compiled(self) -> float:
        return self.model.statistics()["kernels_compiled"]


def start_private_ray(home: Path) -> None:
    """Must come before `import ray`, which reads these variables.

    Even with usage reports off, Ray asks the clouds' metadata services where it is running, unless
    a file in the home folder says so.
    """
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    os.environ.update(
        PYTHONUSERBASE=site.getuserbase(),
        HOME=str(home),
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_USAGE_STATS_ENABLED="0",
    )
    import ray

    ray.init("local", include_dashboard=False)


def infer_on_replicas(model: hotshape.Model, batches: list[NDArray[np.float32]]) -> list[Any]:
    import ray

    # A pickled model carries its bundle, so the replicas need no shared file system.
    shared = ray.put(model)
    replicas: list[Any] = [ray.remote(Replica).remote(shared) for _ in range(REPLICAS)]
    pool = ray.util.ActorPool(replicas)
    results = list(pool.map(lambda replica, batch: replica.infer.remote(batch), batches))
    compiled = sum(ray.get([replica.kernels_compiled.remote() for replica in replicas]))
    print(f"{len(batches)} batches on {REPLICAS} replicas, which compiled {compiled} kernels")
    ray.shutdown()
    return results


def main(folder: Path) -> None:
    source = hotshape.load(Path(__file__).with_name("select_module.mlir"), "cpu")
    source.save(folder / "model.hsb", shapes=[{"batch": LARGEST_BATCH}])
    model = hotshape.load(folder / "model.hsb", "cpu", allow_compiling=False, cache=False)
    images = np.random.default_rng(0).random((102, 3, 4, 4), np.float32)
    batches = np.split(images, range(LARGEST_BATCH, len(images), LARGEST_BATCH))

    start_private_ray(folder)
    for batch, result in zip(batches, infer_on_replicas(model, batches), strict=True):
        np.testing.assert_allclose(result, source(batch)[0], rtol=1e-5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
