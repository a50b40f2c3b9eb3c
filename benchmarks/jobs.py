"""GPU jobs with a planted bottleneck: `python benchmarks/jobs.py NAME [SECONDS]`.

Each function sets a job up and returns its step. The jobs know nothing of loadprint.
"""

import io
import os
import sys
import tempfile
import time

JOBS = {}


def planted(*verdicts):
    """Register a job with the verdict it must get. A job with several allows any of them."""

    def register(function):
        JOBS[function.__name__] = (verdicts, function)
        return function

    return register


def gpu(torch, *shape, dtype=None):
    return torch.randn(*shape, device="cuda", dtype=dtype)


def product(torch, size, dtype):
    a, b = gpu(torch, size, size, dtype=dtype), gpu(torch, size, size, dtype=dtype)
    return lambda: a @ b


def raw_kernel(body, blocks, threads):
    import cupy

    out = cupy.zeros(blocks * threads, cupy.float32)
    source = (
        'extern "C" __global__ void k(float* out) { int i = blockIdx.x * blockDim.x + threadIdx.x; '
        f"float x = out[i] + i; {body} out[i] = x; }}"
    )
    kernel = cupy.RawKernel(source, "k")
    return lambda: kernel((blocks,), (threads,), (out,))


def training(torch, model, batches):
    model = model.cuda().to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)

    def step():
        images, labels = (tensor.cuda(non_blocking=True) for tensor in next(batches))
        with torch.autocast("cuda", torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return step


def resident_batches(torch, size):
    batch = gpu(torch, size, 3, 224, 224).to(memory_format=torch.channels_last), torch.randint(1000, (size,)).cuda()
    while True:
        yield batch


@planted("gpu-compute")
def matmul_bf16(torch):
    return product(torch, 8192, torch.bfloat16)


@planted("gpu-compute")
def matmul_fp32(torch):
    return product(torch, 8192, torch.float32)


@planted("gpu-compute")
def attention(torch):
    q = gpu(torch, 8, 32, 4096, 128, dtype=torch.bfloat16)
    return lambda: torch.nn.functional.scaled_dot_product_attention(q, q, q)


@planted("gpu-compute")
def special_functions(torch):
    return raw_kernel("for (int n = 0; n < 20000; n++) x = __sinf(x) + __expf(-x * x);", 2048, 256)


@planted("gpu-memory")
def elementwise_add(torch):
    a, b = gpu(torch, 1 << 28), gpu(torch, 1 << 28)
    return lambda: a.add_(b)


@planted("gpu-memory")
def matrix_vector(torch):
    weights, vector = gpu(torch, 32768, 32768, dtype=torch.bfloat16), gpu(torch, 32768, 1, dtype=torch.bfloat16)
    return lambda: weights @ vector


@planted("gpu-memory")
def random_gather(torch):
    table, index = gpu(torch, 1 << 29), torch.randint(1 << 29, (1 << 26,), device="cuda")
    return lambda: table[index]


@planted("gpu-memory")
def device_copy(torch):
    a, b = gpu(torch, 1 << 28), gpu(torch, 1 << 28)
    return lambda: a.copy_(b)


@planted("underfilled")
def one_spinning_thread(torch):
    return lambda: torch.cuda._sleep(50_000_000)


@planted("underfilled")
def one_warp_per_sm(torch):
    return raw_kernel("for (int n = 0; n < 2000000; n++) x = x * 0.999f + 1.0f;", 132, 32)


@planted("underfilled")
def graph_of_tiny_kernels(torch):
    x, graph = gpu(torch, 1024), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(2000):
            x.mul_(0.999)
    return graph.replay


@planted("transfer")
def pinned_upload(torch):
    host, device = torch.ones(1 << 26).pin_memory(), gpu(torch, 1 << 26)
    return lambda: device.copy_(host, non_blocking=True)


@planted("transfer")
def pageable_upload(torch):
    host = torch.ones(1 << 26)
    return lambda: host.cuda().mul_(2)


@planted("transfer")
def pageable_download(torch):
    device = gpu(torch, 1 << 26)
    return device.cpu


@planted("transfer")
def small_round_trips(torch):
    host = torch.ones(1 << 18)
    return lambda: host.cuda().add_(1).cpu()


@planted("cpu")
def tiny_kernels(torch):
    x = gpu(torch, 1024)

    def step():
        for _ in range(1000):
            x.mul_(0.999)

    return step


@planted("cpu")
def python_between_steps(torch):
    multiply = product(torch, 8192, torch.bfloat16)
    return lambda: (sum(n * n for n in range(300_000)), multiply())


@planted("cpu")
def starved_loader(torch):
    import numpy
    import torchvision
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(numpy.random.randint(0, 255, (480, 640, 3), "uint8")).save(file, "JPEG")
    steps = torchvision.transforms
    prepare = steps.Compose([steps.RandomResizedCrop(224), steps.ToTensor()])

    class Photos:
        def __len__(self):
            return 1_000_000

        def __getitem__(self, index):
            return prepare(Image.open(io.BytesIO(file.getvalue()))), index % 1000

    loader = torch.utils.data.DataLoader(Photos(), 64, num_workers=2, pin_memory=True)
    return training(torch, torchvision.models.resnet18(), iter(loader))


@planted("cpu")
def preprocess_then_upload(torch):
    import numpy

    random = numpy.random.default_rng(0)
    return lambda: torch.from_numpy(random.random(1 << 22, "float32")).cuda().mul_(2)


@planted("idle")
def sleeping(torch):
    held = gpu(torch, 1 << 28)
    return lambda: (held, time.sleep(0.2))


@planted("idle")
def rare_requests(torch):
    multiply = product(torch, 8192, torch.bfloat16)
    return lambda: ([multiply() for _ in range(30)], torch.cuda.synchronize(), time.sleep(0.3))


@planted("storage")
def synced_writes(torch):
    held, block = gpu(torch, 1 << 20), os.urandom(1 << 16)
    descriptor = os.open(tempfile.mkstemp(dir=".")[1], os.O_WRONLY | os.O_DSYNC)
    os.unlink(os.readlink(f"/proc/self/fd/{descriptor}"))
    return lambda: ([os.pwrite(descriptor, block, n << 16) for n in range(50)], held.add_(1))


@planted("gpu-memory", "gpu-busy")
def resnet50(torch):
    import torchvision

    return training(torch, torchvision.models.resnet50(), resident_batches(torch, 256))


def run(set_up, seconds):
    """Step for some seconds, and return the steps taken per second."""
    import torch

    step = set_up(torch)
    step()
    torch.cuda.synchronize()
    began, steps = time.perf_counter(), 0
    while time.perf_counter() - began < seconds:
        step()
        steps += 1
        if steps % 8 == 0:  # so that the launch queue does not run far past the end
            torch.cuda.synchronize()
    torch.cuda.synchronize()
    return steps / (time.perf_counter() - began)


if __name__ == "__main__":
    print(run(JOBS[sys.argv[1]][1], float(sys.argv[2]) if len(sys.argv) > 2 else 6.0))
