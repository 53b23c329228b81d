"""Times the benchmark's Python peers. The harness starts it: bench/NAME --python='python3 bench/peers.py'.

Requests come on standard input:

    array NAME host|device TYPE ROWS COLS ROW_STRIDE COL_STRIDE SPAN SENT
        followed by SENT bytes, which repeat to fill SPAN bytes; the strides are in bytes too
    time EXPRESSION
        answered by one line: the median seconds of a call, or why there is none
"""

import importlib
import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

MODULES = {"np": "numpy", "torch": "torch", "ndimage": "scipy.ndimage", "fast_histogram": "fast_histogram"}
TYPE_FAMILIES = {"i": "int", "u": "uint", "f": "float", "bf": "bfloat"}
BATCH_SECONDS = 3e-3
SLOW_CALL_SECONDS = 15e-3


@dataclass
class Array:
    """A view as the harness sent it."""

    on_device: bool
    type_name: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    span: int
    tile: bytearray

    def build(self) -> Any:
        """Returns a CUDA tensor for a view on the device, and else a NumPy array."""
        family = self.type_name.rstrip("0123456789")
        dtype = TYPE_FAMILIES[family] + self.type_name[len(family) :]
        repeats = -(-self.span // len(self.tile))
        if self.on_device:
            torch = importlib.import_module("torch")
            flat = torch.frombuffer(self.tile, dtype=torch.uint8).cuda().repeat(repeats)
            flat = flat.view(getattr(torch, dtype))
            return flat.as_strided(self.shape, [stride // flat.element_size() for stride in self.strides])
        np = importlib.import_module("numpy")
        flat = np.tile(np.frombuffer(self.tile, dtype), repeats)
        return np.lib.stride_tricks.as_strided(flat, self.shape, self.strides)


def read_array(fields: list[str]) -> Array:
    """Reads the bytes that follow an array request, given its fields after the name."""
    rows, cols, row_stride, col_stride, span, sent = map(int, fields[2:])
    first_axis = 1 if rows == 1 else 0
    return Array(
        on_device=fields[0] == "device",
        type_name=fields[1],
        shape=(rows, cols)[first_axis:],
        strides=(row_stride, col_stride)[first_axis:],
        span=span,
        tile=bytearray(sys.stdin.buffer.read(sent)),
    )


def median_seconds(call: Callable[[], object], wait: Callable[[], object]) -> float:
    """Times batches of calls as the harness does."""

    def time_batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        wait()
        return time.perf_counter() - start

    time_batch(1)
    calls = 1
    while (seconds := time_batch(calls)) < BATCH_SECONDS:
        calls *= 2
    more = 2 if seconds > SLOW_CALL_SECONDS else 8
    return statistics.median([seconds] + [time_batch(calls) for _ in range(more)]) / calls


def time_expression(expression: str, arrays: dict[str, Array]) -> float:
    """Imports and builds just what the expression names, and times it."""
    used = compile(expression, "<peer>", "eval").co_names
    scope = {name: importlib.import_module(module) for name, module in MODULES.items() if name in used}
    scope |= {name: array.build() for name, array in arrays.items() if name in used}
    call = eval(f"lambda: ({expression})", scope)
    if any(array.on_device for array in arrays.values()):
        return median_seconds(call, importlib.import_module("torch").cuda.synchronize)
    return median_seconds(call, lambda: None)


def main() -> None:
    """Answers requests until the harness closes its end."""
    os.environ["OMP_NUM_THREADS"] = "1"
    arrays: dict[str, Array] = {}
    while line := sys.stdin.buffer.readline().decode():
        verb, _, rest = line.strip().partition(" ")
        if verb == "array":
            name, *fields = rest.split()
            arrays[name] = read_array(fields)
            continue
        try:
            answer = str(time_expression(rest, arrays))
        except (ImportError, RuntimeError, TypeError, ValueError) as error:
            answer = f"{type(error).__name__}: {error}".splitlines()[0][:200]
        print(answer, flush=True)
        arrays.clear()


if __name__ == "__main__":
    main()
