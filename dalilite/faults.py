"""Whose fault an error is: one file's, or the program's, the machine's or the network's."""

import errno

_OF_THE_MACHINE = errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC


def is_bad_data(error: BaseException) -> bool:
    """Whether an error can be one sample's fault, and not the program's or the machine's."""
    if isinstance(error, OSError):
        return (
            not isinstance(error, ConnectionError | TimeoutError)
            and error.errno not in _OF_THE_MACHINE
        )
    return isinstance(error, ValueError | EOFError | ZeroDivisionError)
