"""Things that people leave running on a GPU. `python loads.py NAME` runs one until it is ended.

Needs PyTorch, and CuPy for the spinning kernels. Each load prints a line once it is under way.
"""

import os
import sys
import tempfile
import time

import torch
from torch import nn

# Should nobody end a load, it ends itself.
LONGEST = 90

POLL = """
extern "C" __global__ void poll(volatile int *flag, long long cycles) {
    long long start = clock64();
    while (!*flag && clock64() - start < cycles) {}
}
"""


def repeat(step, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        step()
        torch.cuda.synchronize()


def keep_on(step):
    repeat(step, 2)
    print("under way", flush=True)
    repeat(step, LONGEST)


def trainer(model, *shape, dtype=torch.float32):
    model, batch = model.to("cuda", dtype), torch.randn(*shape, device="cuda", dtype=dtype)
    optimiser = torch.optim.Adam(model.parameters(), capturable=True)

    def step():
        optimiser.zero_grad(set_to_none=False)
        out = model(batch)
        (out[0] if isinstance(out, tuple) else out).square().mean().backward()
        optimiser.step()

    return step


def as_graph(step):
    """A CUDA graph leaves hardly a gap between kernels, so the smallest model keeps a card busy."""
    with torch.cuda.stream(torch.cuda.Stream()):
        repeat(step, 0.5)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return lambda: [graph.replay() for _ in range(100)]


def transformer():
    layer = nn.TransformerEncoderLayer(2048, 16, 8192, batch_first=True)
    return nn.TransformerEncoder(layer, 8)


def perceptron(width):
    return nn.Sequential(
        nn.Linear(784, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 10)
    )


def loaded(step=lambda: time.sleep(1)):
    weights = torch.zeros(2**32, device="cuda")
    keep_on(step)
    del weights


def one_core():
    loaded(lambda: sum(range(10**6)))


def checkpoint():
    block = os.urandom(2**24)
    with tempfile.TemporaryFile(dir=".") as file:
        loaded(lambda: (os.pwrite(file.fileno(), block, 0), os.fsync(file.fileno()), time.sleep(0.1)))


def training():
    keep_on(trainer(transformer(), 16, 1024, 2048, dtype=torch.bfloat16))


@torch.no_grad()
def serving():
    model = transformer().to("cuda", torch.bfloat16)
    request = torch.randn(32, 1024, 2048, device="cuda", dtype=torch.bfloat16)
    keep_on(lambda: (model(request), time.sleep(0.6)))


def small_model():
    keep_on(trainer(perceptron(256), 64, 784))


def small_graph():
    keep_on(as_graph(trainer(perceptron(256), 64, 784)))


def small_convolution():
    layers = nn.Conv2d(3, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1)
    keep_on(as_graph(trainer(nn.Sequential(*layers), 32, 3, 32, 32)))


def small_recurrent():
    keep_on(trainer(nn.LSTM(32, 128), 2000, 8, 32))


def spinning(blocks=16):
    import cupy

    poll, flag = cupy.RawKernel(POLL, "poll"), cupy.zeros(1, cupy.int32)
    poll((blocks,), (512,), (flag, cupy.int64(LONGEST * 10**9)))
    time.sleep(2)
    print("under way", flush=True)
    cupy.cuda.Device().synchronize()


def spinning_everywhere():
    spinning(torch.cuda.get_device_properties(0).multi_processor_count)


def stuck_collective():
    with tempfile.TemporaryDirectory(dir=".") as folder:
        torch.multiprocessing.spawn(_rank, (os.path.abspath(folder),), nprocs=2)  # noqa: PTH100


def _rank(rank, folder):
    """Two ranks share the card. After some training, the first waits for a second that never comes."""
    # NCCL refuses two ranks on one card, unless it takes them to be on different hosts.
    os.environ.update(NCCL_HOSTID=f"host{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    torch.distributed.init_process_group("nccl", f"file://{folder}/meeting", rank=rank, world_size=2)
    gradients = torch.ones(2**22, device="cuda")
    torch.distributed.all_reduce(gradients)
    torch.cuda.synchronize()
    if rank == 0:
        step = trainer(transformer(), 16, 1024, 2048, dtype=torch.bfloat16)
        repeat(step, 2)
        print("under way", flush=True)
        repeat(step, 5)
        torch.distributed.all_reduce(gradients)
    time.sleep(LONGEST)
    os._exit(0)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
