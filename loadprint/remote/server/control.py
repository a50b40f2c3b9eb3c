"""What a worker and the front say to each other beside the client's messages: one MessagePack list in each packet."""

from enum import IntEnum

LARGEST = 1 << 16
REPORT_SECONDS = 0.1
UPLOAD, COMPUTE, DOWNLOAD = LANES = range(3)
"""One session at a time has the turn in each. A link carries both ways at once."""


class Demand(IntEnum):
    NONE = 0
    WHEN_IDLE = 1
    NOW = 2


# From the worker
READY = "ready"  # facts about the device
FAILED = "failed"  # why it ends
ASK = "ask"  # lane, the bytes that are left of a transfer
DONE = "done"  # lane
NEED = "need"  # bytes that one call must have, bytes with which nothing of its own would have to move
RELEASE = "release"  # bytes that it gives back
REPORT = "report"  # figures of `Usage`, and "owned": the bytes of all its buffers

# From the front
BEGIN = "begin"  # budget, swap limit, room, whether the schedule is fair, fault rates, seed
TURN = "turn"  # lane
YIELD = "yield"  # lane, demand
GRANT = "grant"  # more bytes. A difference, since it may cross a RELEASE.
SHRINK = "shrink"  # bytes that it may keep, demand
ROOM = "room"  # the most bytes that it may own
