"""Python's buffer protocol, for a class that wraps an array."""

import ctypes
import pickle
import sys

from dalilite._engine.batches.arrays import Array

if sys.version_info >= (3, 12):

    class ArrayBuffer:
        """Gives `memoryview`, `bytes` and a file's `write` the memory of its `_array`."""

        _array: Array

        def __buffer__(self, flags: int) -> memoryview:
            return self._array.data

else:
    # Python 3.11 has no `__buffer__`. But `PickleBuffer`'s C function for the protocol only
    # forwards to the object in an instance's second field, so a class with two slots can use it.
    _GET_BUFFER = 1  # Py_bf_getbuffer
    _CAN_BE_SUBCLASSED = 1 << 10  # Py_TPFLAGS_BASETYPE

    class _TypeSlot(ctypes.Structure):
        _fields_ = (("slot", ctypes.c_int), ("function", ctypes.c_void_p))

    class _TypeSpec(ctypes.Structure):
        _fields_ = (
            ("name", ctypes.c_char_p),
            ("basicsize", ctypes.c_int),
            ("itemsize", ctypes.c_int),
            ("flags", ctypes.c_uint),
            ("slots", ctypes.POINTER(_TypeSlot)),
        )

    def _forwarding_type() -> type:
        get_slot = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)
        from_spec = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.POINTER(_TypeSpec))
        forward = get_slot(("PyType_GetSlot", ctypes.pythonapi))(pickle.PickleBuffer, _GET_BUFFER)
        slots = (_TypeSlot * 2)(_TypeSlot(_GET_BUFFER, forward))  # An empty slot ends the list.
        spec = _TypeSpec(b"dalilite.Forwarding", 0, 0, _CAN_BE_SUBCLASSED, slots)
        return from_spec(("PyType_FromSpec", ctypes.pythonapi))(spec)

    class ArrayBuffer(_forwarding_type()):  # type: ignore[misc]
        """Gives `memoryview`, `bytes` and a file's `write` the memory of its `_array`."""

        __slots__ = ("_address_field", "_array")  # Slots are laid out in alphabetical order.
        _array: Array
