"""Held-out GPU jobs with a planted bottleneck: `python benchmarks/unseen_jobs.py NAME [SECONDS]`.

They test the verdicts on jobs that the rules were not written against. Each function sets a job up and
returns its step. The sizes and the reasons are for an H100 80GB: 132 SMs, 50 MB of L2, PCIe 5 x16.
"""

import atexit
import os
import queue
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from jobs import gpu, run

JOBS = {}

GRAVITY = """
extern "C" __global__ void gravity(const double* bodies, double* force, int count) {
    __shared__ double tile[256 * 3];
    int i = blockIdx.x * 256 + threadIdx.x;
    double x = bodies[3 * i], y = bodies[3 * i + 1], z = bodies[3 * i + 2], fx = 0, fy = 0, fz = 0;
    for (int first = 0; first < count; first += 256) {
        for (int n = threadIdx.x; n < 256 * 3; n += 256) tile[n] = bodies[3 * first + n];
        __syncthreads();
        for (int j = 0; j < 256; j++) {
            double dx = tile[3 * j] - x, dy = tile[3 * j + 1] - y, dz = tile[3 * j + 2] - z;
            double inverse = rsqrt(dx * dx + dy * dy + dz * dz + 1e-6), pull = inverse * inverse * inverse;
            fx += dx * pull; fy += dy * pull; fz += dz * pull;
        }
        __syncthreads();
    }
    force[3 * i] = fx; force[3 * i + 1] = fy; force[3 * i + 2] = fz;
}
"""

RECURRENCE = """
extern "C" __global__ void recur(const float* weights, const float* inputs, float* out, int length) {
    __shared__ float state[128];
    int unit = threadIdx.x;
    state[unit] = 0;
    __syncthreads();
    for (int t = 0; t < length; t++) {
        float sum = inputs[t * 128 + unit];
        for (int j = 0; j < 128; j++) sum += weights[j * 128 + unit] * state[j];
        __syncthreads();
        out[t * 128 + unit] = state[unit] = tanhf(sum);
        __syncthreads();
    }
}
"""

ALIGNMENT = """
extern "C" __global__ void align(const float* left, const float* right, float* out, int length) {
    __shared__ float diagonals[3][1025];
    int row = threadIdx.x;
    float value = left[blockIdx.x * 1024 + row];
    for (int n = row; n < 3 * 1025; n += 1024) diagonals[n / 1025][n % 1025] = n % 1025 ? 1e30f : 0;
    __syncthreads();
    for (int d = 0; d < length + 1023; d++) {
        float *now = diagonals[d % 3], *last = diagonals[(d + 2) % 3], *before = diagonals[(d + 1) % 3];
        int column = d - row;
        if (column >= 0 && column < length)
            now[row + 1] = fabsf(value - right[column]) + fminf(before[row], fminf(last[row], last[row + 1]));
        __syncthreads();
    }
    if (row == 1023) out[blockIdx.x] = diagonals[(length + 1022) % 3][1024];
}
"""

TOKENIZER = """
import array, hashlib, itertools, sys
for batch in itertools.count():
    tokens = array.array("i")
    for position in range(4096):
        word = f"word{batch}-{position}"
        pieces = (word[start:end] for end in range(len(word) + 1) for start in range(max(end - 3, 0), end))
        tokens.append(min(int.from_bytes(hashlib.sha256(piece.encode()).digest()[:2]) for piece in pieces))
    sys.stdout.buffer.write(tokens.tobytes())
    sys.stdout.buffer.flush()
"""


def planted(*verdicts):
    """Register a job with the verdict it must get."""

    def register(function):
        JOBS[function.__name__] = (verdicts, function)
        return function

    return register


def cupy_noise(*shape, dtype="float32"):
    import cupy
    import numpy

    return cupy.asarray(numpy.random.default_rng(shape).standard_normal(shape, dtype))


@planted("gpu-compute")
def wide_convolution_fp16(torch):
    """A 3x3 convolution over 1024 channels does about 4500 FLOP a byte; the card balances at about 300."""
    images = gpu(torch, 64, 1024, 56, 56, dtype=torch.float16).to(memory_format=torch.channels_last)
    filters = gpu(torch, 1024, 1024, 3, 3, dtype=torch.float16).mul_(0.01).to(memory_format=torch.channels_last)
    return lambda: torch.nn.functional.conv2d(images, filters, padding=1)


@planted("gpu-compute")
def n_body_fp64(torch):
    """All-pairs gravity does 7e10 double-precision interactions on every SM, on 6 MB that stay in cache."""
    import cupy

    count = 132 * 8 * 256
    bodies, force = cupy_noise(count, 3, dtype="float64"), cupy.empty((count, 3), "float64")
    kernel = cupy.RawKernel(GRAVITY, "gravity")
    return lambda: (kernel((count // 256,), (256,), (bodies, force, cupy.int32(count))), torch.cuda.synchronize())


@planted("gpu-memory")
def llm_decode(torch):
    """Each token reads 8 GB of feed-forward weights once for a batch of four: 4 FLOP a byte."""
    functional, dtype = torch.nn.functional, torch.bfloat16
    layers = [
        (gpu(torch, 2 * 28672, 8192, dtype=dtype).mul_(0.01), gpu(torch, 8192, 28672, dtype=dtype).mul_(0.01))
        for _ in range(6)
    ]
    tokens = gpu(torch, 4, 8192, dtype=dtype)

    def step():
        x = tokens
        for widen, narrow in layers:
            gate, up = functional.linear(functional.rms_norm(x, (8192,)), widen).chunk(2, dim=1)
            x = x + functional.linear(functional.silu(gate) * up, narrow)

    return step


@planted("gpu-memory")
def jax_momentum_update(torch):
    """A fused optimizer update streams three 2 GiB arrays through DRAM, with 4 FLOP for every 20 bytes."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "0.2"
    import jax

    def descend(weights, velocity, gradient):
        velocity = 0.9 * velocity + gradient
        return weights - 0.001 * velocity, velocity

    jax.devices("gpu")  # raises, where JAX would otherwise fall back to the CPU
    update = jax.jit(descend, donate_argnums=(0, 1))
    *state, gradient = (jax.numpy.full(1 << 29, value, "float32") for value in (1.0, 0.5, 0.1))

    def step():
        for _ in range(16):
            state[:] = update(*state, gradient)
        jax.block_until_ready(state)

    return step


@planted("gpu-memory")
def activation_statistics(torch):
    """Reductions read a 4 GiB matrix, 80 times the L2 cache, with one or two operations a value."""
    activations = gpu(torch, 1 << 17, 8192)
    return lambda: (activations.sum(dim=1), activations.amax(dim=1), torch.linalg.vector_norm(activations, dim=1))


@planted("underfilled")
def persistent_rnn(torch):
    """One long sequence runs through a recurrent net in a single block, so 131 of 132 SMs have no work."""
    import cupy

    length = 20_000
    weights, inputs = cupy_noise(128, 128) * 0.05, cupy_noise(length, 128)
    out, kernel = cupy.empty_like(inputs), cupy.RawKernel(RECURRENCE, "recur")
    return lambda: kernel((1,), (128,), (weights, inputs, out, cupy.int32(length)))


@planted("underfilled")
def time_warping_of_eight(torch):
    """Dynamic time warping takes one full block a query, and eight queries leave 124 of 132 SMs empty."""
    import cupy

    length = 200_000
    queries, signal, out = cupy_noise(8, 1024), cupy_noise(length), cupy.empty(8, "float32")
    kernel = cupy.RawKernel(ALIGNMENT, "align")
    return lambda: kernel((8,), (1024,), (queries, signal, out, cupy.int32(length)))


@planted("transfer")
def offloaded_weights(torch):
    """Each 128 MiB layer takes over 2 ms to prefetch over PCIe and under 0.1 ms to apply."""
    layers = [torch.full((8192, 8192), 1 / 8192, dtype=torch.float16, pin_memory=True) for _ in range(4)]
    slots = [gpu(torch, 8192, 8192, dtype=torch.float16) for _ in layers]
    tokens = gpu(torch, 32, 8192, dtype=torch.float16)
    compute, prefetch = torch.cuda.current_stream(), torch.cuda.Stream()

    def step():
        x = tokens
        prefetch.wait_stream(compute)
        for layer, slot in zip(layers, slots, strict=True):
            with torch.cuda.stream(prefetch):
                slot.copy_(layer, non_blocking=True)
            compute.wait_stream(prefetch)
            x = torch.relu(x @ slot)

    return step


@planted("transfer")
def snapshot_every_step(torch):
    """A simulation updates a 256 MiB field in 0.2 ms, then spends over 4 ms downloading it to pinned memory."""
    import cupy
    import cupyx

    field, snapshot = cupy.ones((4096, 8192), "float64"), cupyx.empty_pinned((4096, 8192), "float64")
    return lambda: cupy.multiply(field, 0.9999, out=field).get(out=snapshot)


@planted("cpu")
def eager_lstm_training(torch):
    """Backpropagation through 100 small LSTM steps launches over 1000 kernels, each quicker than its dispatch."""
    cell = torch.nn.LSTMCell(32, 32).cuda()
    optimizer, sequence = torch.optim.SGD(cell.parameters(), 0.001), gpu(torch, 100, 4, 32)

    def step():
        state, loss = None, 0
        for frame in sequence:
            state = cell(frame, state)
            loss = loss + (state[0] - frame).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return step


@planted("cpu")
def threaded_augmentation(torch):
    """Four threads rotate and blur images for tens of milliseconds a batch; the GPU needs under 1 ms for it."""
    import numpy
    from PIL import Image, ImageFilter

    photo = Image.fromarray(numpy.random.default_rng(0).integers(0, 256, (768, 768, 3), "uint8"))
    pool, projection = ThreadPoolExecutor(4), gpu(torch, 96 * 96 * 3, 256)

    def augment(angle):
        turned = photo.rotate(angle, Image.Resampling.BICUBIC)
        return numpy.asarray(turned.filter(ImageFilter.GaussianBlur(2)).resize((96, 96)))

    def step():
        batch = torch.from_numpy(numpy.stack(list(pool.map(augment, range(1, 9)))))
        return batch.cuda().flatten(1).float() @ projection

    return step


@planted("cpu")
def tokenizer_subprocess(torch):
    """The job blocks on a pipe while a child process spends a whole core on tokens that embed in microseconds."""
    table = gpu(torch, 1 << 16, 1024, dtype=torch.bfloat16)
    child = subprocess.Popen([sys.executable, "-c", TOKENIZER], stdout=subprocess.PIPE)
    atexit.register(lambda: (child.kill(), child.wait()))

    def step():
        tokens = torch.frombuffer(bytearray(child.stdout.read(4096 * 4)), dtype=torch.int32)
        return torch.nn.functional.embedding(tokens.cuda(), table).mean(dim=0)

    return step


@planted("idle")
def quiet_inference_server(torch):
    """A server holds 8 GiB of weights and waits on a queue; a 3 ms request comes about three times a second."""
    layers = [gpu(torch, 16384, 16384, dtype=torch.float16).mul_(0.01) for _ in range(16)]
    prompt, requests = gpu(torch, 8, 16384, dtype=torch.float16), queue.Queue(1)

    def client():
        arrivals = random.Random(0)
        while True:
            time.sleep(arrivals.uniform(0.2, 0.45))
            requests.put(prompt)

    def step():
        x = requests.get()
        for layer in layers:
            x = torch.relu(x @ layer)
        return x.argmax(dim=1).tolist()

    threading.Thread(target=client, daemon=True).start()
    return step


@planted("idle")
def polling_for_a_scheduler(torch):
    """A worker keeps 4 GiB and sends a tiny heartbeat kernel between waits on a child process that only sleeps."""
    import cupy

    held = cupy.zeros(1 << 30, "float32")
    return lambda: (subprocess.run(["sleep", "0.25"], check=True), (held[:256] + 1).get())


if __name__ == "__main__":
    print(run(JOBS[sys.argv[1]][1], float(sys.argv[2]) if len(sys.argv) > 2 else 6.0))
