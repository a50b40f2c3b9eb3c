"""Telling the program's recorders what redundancy has found."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from loadprint.core import channel
from loadprint.core.lending import TALLIED, VARIABLE, Member
from loadprint.remote.client.servers import Servers
from loadprint.remote.tally import Tally

_LONGEST_NAME = 100


def tallied(gpu_index: int, members: Sequence[tuple[str, Mapping[str, Any], Tally, bool]], stopped: bool) -> None:
    """Each member is its address, its hello, its totals, and whether it is lost. Never waits."""
    if not (recorders := channel.addresses()):
        return
    protected = sum(not lost for *_, lost in members) > 1
    private = VARIABLE in os.environ and Servers.given().private
    seen: Counter[str] = Counter()
    for address, hello, tally, lost in members:
        name, uuid = (str(hello[key])[:_LONGEST_NAME] if hello.get(key) else None for key in ("name", "uuid"))
        totals = {total: getattr(tally, total) for total in TALLIED}
        member = Member(gpu_index, address, name, uuid, lost, protected, **totals, stopped=stopped)
        channel.send_totals(recorders, {"member": asdict(member), "twin": seen[address], "private": private})
        seen[address] += 1
