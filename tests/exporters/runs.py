"""The inputs that every exported model is given, and the files that hold them and the framework's outputs."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

Arrays = list[np.ndarray]
Shape = tuple[int, ...]

# A model is exported at one size and run at two others, so a size that an exporter has made constant shows.
EXPORTED = {"batch": 2, "height": 12, "width": 14, "length": 10, "samples": 400, "rows": 20}
SMALL = {"batch": 1, "height": 9, "width": 8, "length": 5, "samples": 257, "rows": 1}
LARGE = {"batch": 3, "height": 26, "width": 31, "length": 37, "samples": 1000, "rows": 200}


def noise(random: np.random.Generator, shape: Shape) -> np.ndarray:
    return random.standard_normal(shape)


def patch(shape: Shape) -> tuple[slice, ...]:
    """The middle of the last two axes, and all of the others."""
    return (..., *(slice(size // 4, size - size // 4) for size in shape[-2:]))


def zero_patches(random: np.random.Generator, shape: Shape) -> np.ndarray:
    """A patch and a band of zeros, which leave whole windows and whole rows empty in either layout."""
    values = noise(random, shape)
    values[patch(shape)] = 0
    if len(shape) > 2:
        values[-1, shape[1] // 2 :] = 0
    values[1:2] *= len(shape) > 2
    return values


def mask(random: np.random.Generator, shape: Shape) -> np.ndarray:
    return zero_patches(random, shape) > 0.0


def outlier(random: np.random.Generator, shape: Shape) -> np.ndarray:
    """The same as `noise` but for one element, so the outputs that do not read it are those that do not change."""
    values = noise(random, shape)
    values[tuple(size // 2 for size in shape)] = 1000
    return values


@dataclass
class Run:
    sizes: dict[str, int]
    signal: Callable[[np.random.Generator, Shape], np.ndarray]


RUNS = {
    "small": Run(SMALL, noise),
    "noise": Run(LARGE, noise),
    "zero-patches": Run(LARGE, zero_patches),
    "mask": Run(LARGE, mask),
    "outlier": Run(LARGE, outlier),
}
EXAMPLE = Run(EXPORTED, noise)


@dataclass
class Input:
    """A name among `dims` is a dynamic size. An input with no `fill` holds the run's signal, as float32."""

    dims: tuple[int | str, ...]
    fill: Callable[[np.random.Generator, Shape], np.ndarray] | None = None

    def sample(self, run: Run, random: np.random.Generator) -> np.ndarray:
        shape = tuple(run.sizes[dim] if isinstance(dim, str) else dim for dim in self.dims)
        return self.fill(random, shape) if self.fill else run.signal(random, shape).astype(np.float32)


def floats(*dims: int | str) -> Input:
    return Input(dims)


def uniform(low: float, high: float, *dims: int | str) -> Input:
    return Input(dims, lambda random, shape: random.uniform(low, high, shape).astype(np.float32))


def integers(low: int, high: int, *dims: int | str) -> Input:
    return Input(dims, lambda random, shape: random.integers(low, high, shape))


def padding() -> Input:
    """True after the end of each sequence of a batch. No sequence is empty."""

    def fill(random: np.random.Generator, shape: Shape) -> np.ndarray:
        batch, length = shape
        return np.arange(length) >= random.integers(1, length, (batch, 1))

    return Input(("batch", "length"), fill)


def seed_of(name: str) -> int:
    """A model's seed comes from its name, so a new row of a table changes no other."""
    return zlib.crc32(name.encode())


def sample(name: str, inputs: Sequence[Input], run: Run) -> Arrays:
    return [each.sample(run, np.random.default_rng([seed_of(name), i])) for i, each in enumerate(inputs)]


def save_runs(folder: Path, inputs: Sequence[Input], framework: Callable[[Arrays], Arrays]) -> None:
    """Writes RUN/input_N.pb and RUN/output_N.pb beside the folder's model.onnx, as ONNX's own test cases do."""
    for name, run in RUNS.items():
        feeds = sample(folder.name, inputs, run)
        (folder / name).mkdir()
        for kind, arrays in {"input": feeds, "output": framework(feeds)}.items():
            for i, array in enumerate(arrays):
                onnx.save_tensor(onnx.numpy_helper.from_array(np.asarray(array)), folder / name / f"{kind}_{i}.pb")
