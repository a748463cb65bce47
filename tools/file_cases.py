"""Writes the files in tests/suite/files/data with NumPy, PyTorch and safetensors.

version-1.safetensors and run-1.safetensors are not among them: jounce wrote those, and they must
never change.
"""

import io
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import numpy.typing as npt
import torch
from safetensors.torch import save

FOLDER = Path(__file__).parent.parent / "tests/suite/files/data"
DTYPES = {
    "bool": "b1",
    **{f"{kind}{8 * size}": f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": f"f{size}" for size in (2, 4, 8)},
    "complex64": "c8",
    "complex128": "c16",
}


def sample(code: str) -> npt.NDArray[Any]:
    """[[0, 1, 2], [3, 4, 5]], with the negative as the imaginary part if there is one."""
    values = np.arange(6).reshape(2, 3)
    return (values * (1 - 1j) if "c" in code else values).astype(code)


def numpy_files() -> None:
    for file, order, write in (("little", "<", np.savez), ("big", ">", np.savez_compressed)):
        arrays: dict[str, Any] = {name: sample(order + code) for name, code in DTYPES.items()}
        write(FOLDER / f"{file}.npz", **arrays)
    cube = np.arange(24).reshape(2, 3, 4)
    np.save(FOLDER / "fortran.npy", np.asfortranarray(cube.astype(">i2")))
    np.save(FOLDER / "scalar.npy", np.float64(2.5))
    np.save(FOLDER / "empty.npy", np.zeros((0,), np.float32))
    np.save(FOLDER / "records.npy", np.zeros(1, [("a", "i4")]))
    for version in (1, 2, 3):
        with open(FOLDER / f"version-{version}.npy", "wb") as output:
            np.lib.format.write_array(output, sample("<f4"), version=(version, 0))


class Pipe(io.BytesIO):
    """An output in which zipfile cannot go back, so it writes each entry's sizes after its data."""

    def seek(self, *_: Any) -> int:
        raise OSError


def archive_layouts() -> None:
    """The same arrays as savez lays them out in a file of 2 to 4 GiB, and in a pipe."""
    arrays: dict[str, Any] = {"images": sample("<f8"), "größe/a.npy": sample("u1")}
    with mock.patch("zipfile.ZIP64_LIMIT", 150):
        np.savez(FOLDER / "zip64.npz", **arrays)
    pipe = Pipe()
    np.savez(pipe, **arrays)
    (FOLDER / "piped.npz").write_bytes(pipe.getvalue())
    np.savez(FOLDER / "nothing.npz")


def misaligned(file: bytes) -> bytes:
    """The same tensors after a header of odd length, as early writers left them."""
    length = int.from_bytes(file[:8], "little")
    return (length + 1).to_bytes(8, "little") + file[8 : 8 + length] + b" " + file[8 + length :]


def torch_files() -> None:
    tensors = {name: torch.from_numpy(sample(code)) for name, code in DTYPES.items()}
    del tensors["complex128"]
    tensors["bf16"] = tensors["f32"].bfloat16()
    (FOLDER / "dtypes.safetensors").write_bytes(misaligned(save(tensors)))

    net = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))
    state = net.state_dict()
    state["0.weight"] = tensors["f32"]
    (FOLDER / "state.safetensors").write_bytes(save(state, {"format": "pt"}))


if __name__ == "__main__":
    numpy_files()
    archive_layouts()
    torch_files()
