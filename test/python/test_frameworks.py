"""Tensors through DLPack, for each library and device that is installed."""

import hotshape
import numpy as np
import pytest
from numpy.testing import assert_array_equal

X = np.arange(12, dtype=np.float32).reshape(4, 3)
TARGETS = sorted({device.target for device in hotshape.devices()})
on_gpu = pytest.mark.skipif(TARGETS == ["cpu"], reason="there is no GPU")


def torch_on(target):
    torch = pytest.importorskip("torch")
    if target != "cpu" and not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    return torch, "cpu" if target == "cpu" else "cuda"


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("element", "dtype"), [("f32", "float32"), ("bf16", "bfloat16")])
def test_jax(subtract, target, element, dtype, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cuda,cpu" if "cuda" in TARGETS else "cpu")
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if target == "hip":
        pytest.skip("JAX is only tested on the CPU and CUDA")
    x = jax.device_put(X.astype(dtype), jax.devices(target)[0])
    difference, turned = subtract(element, target)(x * 3, x)
    assert isinstance(difference, jax.Array)
    assert difference.devices() == x.devices()
    assert_array_equal(np.asarray(difference), (2 * X).astype(dtype), strict=True)
    assert_array_equal(np.asarray(turned), 3 * X.T)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("element", "dtype"), [("f32", "float32"), ("bf16", "bfloat16")])
def test_torch(subtract, target, element, dtype):
    torch, device = torch_on(target)
    x = torch.tensor(X.T, device=device, dtype=getattr(torch, dtype), requires_grad=True).T
    difference, turned = subtract(element, target)(x * 3, x)
    torch.testing.assert_close(difference, 2 * x.detach(), rtol=0, atol=0)
    torch.testing.assert_close(turned, 3 * x.detach().T, rtol=0, atol=0)


@pytest.mark.parametrize("target", TARGETS)
def test_torch_gets_errors_and_its_own_outputs(look_up, target):
    torch, device = torch_on(target)
    model = look_up(target)
    table, out = torch.arange(5.0, device=device), torch.zeros(2, device=device)
    with pytest.raises(hotshape.Error, match="'lookup'"):
        model(table, [0, 5])
    model.enqueue([table, torch.tensor([4, 1], device=device)], [out]).wait()
    assert out.tolist() == [4, 1]


@on_gpu
def test_a_tensor_on_another_device_is_refused(subtract):
    torch, device = torch_on(TARGETS[-1])
    x = torch.ones(2, 3, device=device)
    with pytest.raises(hotshape.Error, match=r"'x' is on \w+:0, but the model is on cpu:0"):
        subtract()(x, x)


@on_gpu
def test_calls_keep_the_order_of_torchs_stream_beside_torch_compile(subtract):
    torch, device = torch_on(TARGETS[-1])
    model, tripled = subtract(target="auto"), torch.compile(lambda x: 3 * x + 1)
    x = torch.zeros(1000, 3, device=device)
    tripled(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for step in range(1, 8):
            torch.cuda._sleep(20_000_000)
            x += 1
            assert tripled(model(tripled(x), x)[0]).eq(3 * (2 * step + 1) + 1).all()


@on_gpu
def test_torch_tensors_are_not_copied(subtract):
    torch, device = torch_on(TARGETS[-1])
    model = subtract(target="auto", tier="generic", graphs=False)
    x = torch.ones(1 << 20, 3, device=device)
    model(x, x)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        model(x, x)
    names = [event.name for event in profile.events() if event.device_type.name == "CUDA"]
    assert len(names) >= 1
    assert not [name for name in names if "memcpy" in name.lower()]
    assert model.statistics()["workspace_bytes"] < x.nbytes


@on_gpu
def test_cupy_on_a_stream_of_its_own(subtract):
    cupy = pytest.importorskip("cupy")
    model = subtract(target="auto")
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.zeros((1 << 22, 3), np.float32)
        for _ in range(50):
            x += 1
        difference, _ = model(x * 3, x[::-1])
        assert isinstance(difference, cupy.ndarray)
        assert bool((difference == 100).all())
