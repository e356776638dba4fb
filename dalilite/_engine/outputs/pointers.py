"""Copying to a bare address, which may be the host's or an NVIDIA GPU's.

CUDA has one address space for both, and its driver tells which kind an address is.
"""

import ctypes
import functools
import sys
from contextlib import ExitStack
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

# From cuda.h: two values of CUpointer_attribute, one of CUmemorytype, and some of CUresult.
_MEMORY_TYPE, _DEVICE_ORDINAL = 2, 9
_DEVICE_MEMORY = 2
_NOT_IN_USE = {3, 4, 34, 100}  # Not initialized, shut down, a stub library, and no device.


@functools.cache
def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def _require_success(status: int) -> None:
    if status:
        raise RuntimeError(f"the CUDA driver failed with error {status}")


def _gpu_of(driver: ctypes.CDLL, address: int) -> int | None:
    """The number of the GPU whose memory has an address; None for the host's."""
    memory_type = c_int()
    ordinal = c_int()
    attributes = (c_int * 2)(_MEMORY_TYPE, _DEVICE_ORDINAL)
    answers = (c_void_p * 2)(ctypes.addressof(memory_type), ctypes.addressof(ordinal))
    status = driver.cuPointerGetAttributes(2, attributes, answers, c_uint64(address))
    if status in _NOT_IN_USE:
        return None
    _require_success(status)
    return ordinal.value if memory_type.value == _DEVICE_MEMORY else None


def copy_to(target: int, source: int, size: int) -> None:
    """Copy bytes from the host's memory. They have arrived, for all streams, when this returns."""
    driver = _driver()
    if driver is None or (ordinal := _gpu_of(driver, target)) is None:
        ctypes.memmove(target, source, size)
        return
    device = c_int()
    context = c_void_p()
    with ExitStack() as undo:
        _require_success(driver.cuDeviceGet(byref(device), ordinal))
        _require_success(driver.cuDevicePrimaryCtxRetain(byref(context), device))
        undo.callback(driver.cuDevicePrimaryCtxRelease_v2, device)
        _require_success(driver.cuCtxPushCurrent_v2(context))
        undo.callback(driver.cuCtxPopCurrent_v2, byref(c_void_p()))
        # A kernel that writes the target, such as that of `torch.zeros`, may still be queued.
        _require_success(driver.cuCtxSynchronize())
        _require_success(driver.cuMemcpyHtoD_v2(c_uint64(target), c_void_p(source), c_size_t(size)))
        _require_success(driver.cuCtxSynchronize())
