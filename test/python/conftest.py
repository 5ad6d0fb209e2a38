import os
from pathlib import Path

import hotshape
import pytest


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    os.environ["HOTSHAPE_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["HOTSHAPE_LIBRARY"] = str(tmp_path_factory.mktemp("data") / "solutions.json")


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="session")
def subtract():
    """Makes models that give `x - y` and `x` transposed, for an element type of the dialect."""

    def make(element="f32", target="cpu", **settings):
        text = f"""
            !t = !hs.tensor<[rows, 3], {element}>
            !turned = !hs.tensor<[3, rows], {element}>
            func.func @main(%x: !t {{hs.name = "x"}}, %y: !t {{hs.name = "y:0"}})
                -> (!t, !turned) {{
              %difference = hs.sub %x, %y : !t
              %turned = hs.transpose %x permutation [1, 0] : !t -> !turned
              return %difference, %turned : !t, !turned
            }}"""
        return hotshape.parse(text, target, **settings)

    return make


@pytest.fixture(scope="session")
def look_up():
    """Makes models that give `table[ids]`."""
    text = """
        func.func @main(%table: !hs.tensor<[n], f32>, %ids: !hs.tensor<[2], i64>)
            -> !hs.tensor<[2], f32> {
          %y = hs.gather %table, %ids along 0
              : (!hs.tensor<[n], f32>, !hs.tensor<[2], i64>) -> !hs.tensor<[2], f32> loc("lookup")
          return %y : !hs.tensor<[2], f32>
        }"""
    return lambda target="cpu": hotshape.parse(text, target)
