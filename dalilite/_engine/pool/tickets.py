"""How threads take the rows of compiled work, each row exactly once and without a lock.

A thread first takes a *ticket*. There are as many as rows, so one below `count` entitles it to a
row. Ticket `n` is for the row ``order[n]``, unless the work has `shares`.

The tiles of a batch stage are divided into a contiguous *share* for each thread. A thread takes
rows from its own share, and from the next ones only when that is used up. It then reads memory in
one long stretch, and mostly finds there what it wrote itself in the stage before. That matters most
where cores do not share their last cache.
"""

import numpy as np

from dalilite._jit import JobRecord, Thread, inlined
from dalilite._jit.machine import fetch_add, pointer

TICKET_FIELDS = (
    ("tickets", "i8", 1),  # How many have been taken.
    ("shares", "i8"),
    ("taken", "i8"),  # The address of a counter for each share.
    ("count", "i8"),
    ("order", "i8"),
)
"""The first fields of a loop's job."""

TICKETS, SHARES, TAKEN = range(3)
"""Those fields' places among the job's words."""


@inlined
def take_ticket(work: JobRecord) -> int:
    """The next ticket. If it is not below `count`, no row is left."""
    return fetch_add(pointer(work.tickets, np.int64), 1)


@inlined
def row_for(ticket: int, work: JobRecord, thread: Thread) -> int:
    """Take the row that a ticket entitles the thread to."""
    order = pointer(work.order, np.int64)
    taken = pointer(work.taken, np.int64)
    # One round suffices: a share that is used up stays so, and there is a row for every ticket.
    for step in range(work.shares):
        share = (thread.share + step) % work.shares
        place = share * work.count // work.shares + fetch_add(taken + share, 1)
        if place < (share + 1) * work.count // work.shares:
            return order[place]
    return order[ticket]
