"""The three stages of any GPU program: upload two matrices, multiply them, download the product."""

from typing import Any

import torch

from loadprint.core.errors import LoadprintError
from loadprint.core.marks import WARM_UP, phase
from loadprint.core.units import size as show_size
from loadprint.workloads.settings import Settings
from loadprint.workloads.timing import StageTimer

# The type, and the relative error that rounding can explain in it.
_PRECISIONS = {
    "fp32": (torch.float32, 1e-4),
    "tf32": (torch.float32, 3e-3),
    "bf16": (torch.bfloat16, 1e-2),
    "fp16": (torch.float16, 3e-3),
    "fp64": (torch.float64, 1e-12),
}
_WARM_UP_STEPS = 2
_ROWS_AT_ONCE = 512


def relative_error(a: torch.Tensor, b: torch.Tensor, product: torch.Tensor) -> float:
    """The worst row's error, by Freivalds' check: A(Bx) against Cx, in float64. Every element of C takes part."""

    def times(matrix: torch.Tensor, vectors: torch.Tensor) -> torch.Tensor:
        return torch.cat([rows.double() @ vectors for rows in matrix.split(_ROWS_AT_ONCE)])  # type: ignore[no-untyped-call]

    probes = torch.randn(len(b), 8, dtype=torch.float64, generator=torch.Generator().manual_seed(1))
    expected = times(a, times(b, probes))
    return float(((times(product, probes) - expected).norm(dim=1) / expected.norm(dim=1).mean()).max())


def run(settings: Settings, device: torch.device) -> dict[str, Any]:
    on_gpu = device.type == "cuda"
    size = settings.size or ((4096 if on_gpu else 1024) * (1 if settings.quick else 2))
    steps = settings.steps or ((500 if settings.quick else 250) if on_gpu else (60 if settings.quick else 30))
    precision = settings.precision or "fp32"
    dtype, tolerance = _PRECISIONS[precision]
    if precision == "tf32" and not on_gpu:
        raise LoadprintError("tf32 needs a GPU")
    torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")

    def step(timer: StageTimer) -> None:
        with timer.stage("upload"):
            on_device[0].copy_(a, non_blocking=True)
            on_device[1].copy_(b, non_blocking=True)
        with timer.stage("compute"):
            torch.mm(on_device[0], on_device[1], out=on_device[2])
        with timer.stage("download"):
            product.copy_(on_device[2], non_blocking=True)

    with phase(WARM_UP):
        a, b, product = (torch.empty(size, size, dtype=dtype, pin_memory=on_gpu) for _ in range(3))
        generator = torch.Generator().manual_seed(0)
        a.normal_(generator=generator)
        b.normal_(generator=generator)
        on_device = [torch.empty_like(a, device=device) for _ in range(3)]
        timer = StageTimer(device)
        for _ in range(_WARM_UP_STEPS):
            step(timer)
        timer.seconds()
        for result in (product, on_device[2]):  # so that the check cannot pass on the warm-up's product
            result.fill_(torch.nan)
    with phase("steps"):
        timer = StageTimer(device)
        for _ in range(steps):
            step(timer)
        seconds = {stage: sum(times) for stage, times in timer.seconds().items()}
    with phase("check"):
        error = relative_error(a, b, product)
    if not error <= tolerance:
        raise LoadprintError(
            f"the product is wrong: relative error {error:.2g}, where {precision} allows {tolerance:g}"
        )

    flops = 2 * size**3 * steps / seconds["compute"]
    uploaded, downloaded = 2 * a.nbytes * steps, a.nbytes * steps
    return {
        **{f"{stage}_seconds": total for stage, total in seconds.items()},
        "clock": timer.clock,
        "size": size,
        "steps": steps,
        "precision": precision,
        "upload_bytes": uploaded,
        "download_bytes": downloaded,
        "flops_per_second": flops,
        "relative_error": error,
        "summary": (
            f"{steps} {precision} products of {size} x {size} at {flops / 1e12:.3g} TFLOP/s; upload "
            f"{show_size(uploaded / seconds['upload'])}/s, download {show_size(downloaded / seconds['download'])}/s"
            f"{'' if on_gpu else ' (copies within host memory)'}; checked, relative error {error:.1g}"
        ),
    }
