"""What a workload is asked to do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """None leaves the choice to the workload."""

    quick: bool = False
    device: str | None = None
    precision: str | None = None
    size: int | None = None
    steps: int | None = None
