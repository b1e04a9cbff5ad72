"""Reads the two checkpoint formats of PyTorch before 1.6, which `torch.load` reads only by running code.

The unpickler imports nothing. It maps the few globals of a state dict to constructors in this module.
"""

import pickle
import struct
import tarfile
from argparse import Namespace
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import torch
from torch import Tensor

_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_DTYPES = {
    "BFloat16": torch.bfloat16,
    "Bool": torch.bool,
    "Byte": torch.uint8,
    "Char": torch.int8,
    "Double": torch.float64,
    "Float": torch.float32,
    "Half": torch.float16,
    "Int": torch.int32,
    "Long": torch.int64,
    "Short": torch.int16,
}


class _RestrictedUnpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], resolve_id: Callable[[Any], Tensor]) -> None:
        super().__init__(file, encoding="latin1")  # Python 2 wrote the oldest files.
        self._resolve_id = resolve_id

    def persistent_load(self, pid: Any) -> Tensor:
        return self._resolve_id(pid)

    def find_class(self, module: str, name: str) -> Any:
        """A pickle can set attributes on what this returns, so each callable is new or immutable."""
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "argparse", "Namespace":
                return type("Namespace", (Namespace,), {})
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda storage, offset, shape, strides, *_: _create_view(
                    storage, offset, shape, strides
                )
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch" | "torch.cuda", _ if (
                prefix := name.removesuffix("Storage").removesuffix("Tensor")
            ) in _DTYPES:
                return _DTYPES[prefix]
        raise pickle.UnpicklingError(f"it refers to {module}.{name}")


def _create_view(storage: Tensor, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Tensor:
    return torch.as_strided(storage, shape, strides, int(storage.storage_offset()) + offset)


class _CheckpointReader:
    def __init__(self, file_size: int) -> None:
        self._remaining_bytes = file_size
        self._storages: dict[Any, Tensor] = {}

    def _unpickle(self, file: IO[bytes]) -> Any:
        return _RestrictedUnpickler(file, self._resolve_storage).load()

    def _get_storage(self, key: Any, dtype: torch.dtype, element_count: int) -> Tensor:
        if key not in self._storages:
            self._remaining_bytes -= element_count * dtype.itemsize
            if self._remaining_bytes < 0:
                raise EOFError("its tensors are larger than the file")
            self._storages[key] = torch.zeros(element_count, dtype=dtype)
        return self._storages[key]

    def _resolve_storage(self, pid: Any) -> Tensor:
        _, dtype, key, _device, element_count, view = pid
        storage = self._get_storage(key, dtype, element_count)
        return storage if view is None else storage[view[1] : view[1] + view[2]]

    def _read_storage(self, file: IO[bytes], key: Any, dtype: torch.dtype) -> None:
        (element_count,) = struct.unpack("<q", file.read(8))
        buffer = self._get_storage(key, dtype, element_count).view(torch.uint8).numpy()
        data = file.read(len(buffer))
        if len(data) != element_count * dtype.itemsize:
            raise EOFError("it is truncated")
        buffer.data[:] = data

    def read_stream(self, file: IO[bytes]) -> Any:
        """Three header pickles, the object, the storages' keys, and then each storage's elements."""
        if self._unpickle(file) != _MAGIC_NUMBER:
            raise ValueError("it is not a PyTorch checkpoint")
        _protocol, _system, checkpoint, keys = (self._unpickle(file) for _ in range(4))
        if set(keys) != set(self._storages):
            raise ValueError("its list of storages is incomplete")
        for key in keys:
            self._read_storage(file, key, self._storages[key].dtype)
        return checkpoint

    def read_archive(self, archive: tarfile.TarFile) -> Any:
        """The format of PyTorch 0.1: a tar archive with the members `storages`, `tensors` and `pickle`."""
        storage_file, tensor_file, object_file = map(archive.extractfile, ("storages", "tensors", "pickle"))
        if not (storage_file and tensor_file and object_file):
            raise ValueError("it is not a PyTorch checkpoint")
        for _ in range(self._unpickle(storage_file)):
            key, _device, dtype = self._unpickle(storage_file)
            self._read_storage(storage_file, key, dtype)
        for key, root_key, offset, element_count in self._unpickle(storage_file):
            self._storages[key] = self._storages[root_key][offset : offset + element_count]
        tensors = {}
        for _ in range(self._unpickle(tensor_file)):
            key, storage_key, _dtype = self._unpickle(tensor_file)
            (rank,) = struct.unpack("<B7x", tensor_file.read(8))
            *sizes, offset = struct.unpack(f"<{2 * rank + 1}q", tensor_file.read(8 * (2 * rank + 1)))
            tensors[key] = _create_view(
                self._storages[storage_key], offset, (*sizes[:rank],), (*sizes[rank:],)
            )
        return _RestrictedUnpickler(object_file, lambda key: tensors[int(key)]).load()


def read_legacy_checkpoint(path: Path) -> Any:
    """The object that `torch.save` wrote to `path`, with its tensors on the CPU."""
    reader = _CheckpointReader(path.stat().st_size)
    if tarfile.is_tarfile(path):
        with tarfile.open(path, "r:") as archive:
            return reader.read_archive(archive)
    with path.open("rb") as file:
        return reader.read_stream(file)
