"""Batch inference over Ray replicas that all start from one bundle and compile nothing.

pip install ray
python ray_replicas.py

It starts Ray on this machine, or joins the cluster that RAY_ADDRESS names. For replicas on GPUs,
write the bundle for their chip, load it with their target, and give `Replica` `num_gpus=1`.
"""

import tempfile
from pathlib import Path
from typing import Any

import hotshape
import numpy as np
import ray
from numpy.typing import NDArray
from ray.util import ActorPool

REPLICAS = 2
LARGEST_BATCH = 4


class Replica:
    def __init__(self, model: hotshape.Model) -> None:
        self.model = model

    def infer(self, batch: NDArray[np.float32]) -> Any:
        return self.model(batch)[0]

    def kernels_compiled(self) -> float:
        return self.model.statistics()["kernels_compiled"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder) / "model.hsb"
        source = hotshape.load(Path(__file__).with_name("select_module.mlir"), "cpu")
        source.save(bundle, shapes=[{"batch": LARGEST_BATCH}])
        model = hotshape.load(bundle, "cpu", allow_compiling=False, cache=False)

    ray.init(include_dashboard=False)
    # A pickled model carries its bundle, so the replicas need no shared file system.
    shared = ray.put(model)
    replicas: list[Any] = [ray.remote(Replica).remote(shared) for _ in range(REPLICAS)]
    images = np.random.default_rng(0).random((102, 3, 4, 4), np.float32)
    batches = np.split(images, range(LARGEST_BATCH, len(images), LARGEST_BATCH))
    results = list(ActorPool(replicas).map(lambda replica, x: replica.infer.remote(x), batches))

    expected = [source(batch)[0] for batch in batches]
    np.testing.assert_allclose(np.concatenate(results), np.concatenate(expected), rtol=1e-5)
    compiled = sum(ray.get([replica.kernels_compiled.remote() for replica in replicas]))
    print(f"{len(images)} images on {REPLICAS} replicas, which compiled {compiled} kernels")


if __name__ == "__main__":
    main()
