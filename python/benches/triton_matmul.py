"""A product of square matrices in Triton, for the autotuner to tune."""

from typing import Any

import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    out: tl.tensor,
    size: tl.constexpr,
    rows: tl.constexpr,
    columns: tl.constexpr,
    depth: tl.constexpr,
) -> None:
    row = tl.program_id(0) * rows + tl.arange(0, rows)[:, None]
    column = tl.program_id(1) * columns + tl.arange(0, columns)[None, :]
    total = tl.zeros((rows, columns), tl.float32)
    for first in range(0, size, depth):
        inner = first + tl.arange(0, depth)
        left = tl.load(a + row * size + inner[None, :])
        total = tl.dot(left, tl.load(b + inner[:, None] * size + column), total)
    tl.store(out + row * size + column, total.to(tl.float16))


def config(rows: int, columns: int, depth: int, stages: int = 3) -> Any:
    return triton.Config({"rows": rows, "columns": columns, "depth": depth}, num_stages=stages)


def launch(kernel: Any, a: Any, b: Any, out: Any, **tile: Any) -> None:
    size = len(a)
    kernel[lambda it: (size // it["rows"], size // it["columns"])](a, b, out, size, **tile)
