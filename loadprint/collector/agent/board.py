"""The latest from each source. A scrape reads only this, so no source can hold one up."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from loadprint.core.metrics import EXPORTED

Labels = dict[str, str]

PATIENCE = 10.0
"""Seconds that a source may be late before its values are withdrawn."""
STARTING = "it has not answered yet"


class Series(NamedTuple):
    name: str
    labels: Labels
    value: float


def series_of(values: Mapping[str, float], labels: Labels) -> Iterator[Series]:
    for key, value in values.items():
        name, _, variant = key.partition("/")
        yield Series(name, labels | {str(EXPORTED[name].variant): variant} if variant else labels, value)


@dataclass
class Post:
    series: Sequence[Series] = ()
    problem: str | None = None
    lasting: Sequence[Series] = ()
    """What stays true while the source is down: what a GPU is, and its Xid events."""
    gpus: Sequence[Labels] = ()
    """The GPUs that are up exactly when this source is."""
    began: float = field(default_factory=time.monotonic)
    duration: float = 0.0
    expires: float = 0.0

    def trouble(self, now: float) -> str | None:
        return self.problem or ("it has stopped answering" if now > self.expires else None)

    def renew(self, seconds: float) -> None:
        """The source is alive, and will be heard from again in so many seconds."""
        self.expires = time.monotonic() + seconds + PATIENCE


class Board:
    def __init__(self) -> None:
        self.posts: dict[str, Post] = {}
        self._slowest = (0.0, 0.0)

    def scraped_after(self, seconds: float) -> None:
        """One client has come back after so long."""
        if seconds >= self.scrape_seconds:
            self._slowest = (seconds, time.monotonic() + 3 * seconds)

    @property
    def scrape_seconds(self) -> float:
        """The interval of the slowest scraper. What happens between scrapes must be kept that long."""
        seconds, until = self._slowest
        return seconds if time.monotonic() < until else 0.0

    def post(self, source: str, post: Post, next_in: float) -> None:
        post.duration = post.duration or time.monotonic() - post.began
        post.renew(next_in)
        self.posts[source] = post

    def fail(self, source: str, error: Exception | str) -> None:
        """Withdraw a source's values at once."""
        old = self.posts.get(source) or Post()
        self.posts[source] = Post((), str(error), old.lasting, old.gpus, old.began, old.duration)

    def starting(self, expected: set[str]) -> bool:
        posts = self.posts.copy()
        return not expected <= posts.keys() or any(post.problem == STARTING for post in posts.values())

    def series(self) -> Iterator[Series]:
        now = time.monotonic()
        for source, post in self.posts.copy().items():
            labels, trouble = {"source": source}, post.trouble(now)
            yield Series("source_up", labels, not trouble)
            yield Series("source_duration_seconds", labels, post.duration)
            yield Series("source_age_seconds", labels, now - post.began)
            yield from (Series("gpu_up", gpu, not trouble) for gpu in post.gpus)
            yield from post.lasting
            if trouble:
                yield Series("source_problem_info", labels | {"reason": trouble[:200]}, 1)
            else:
                yield from post.series


def until_next(period: float) -> float:
    """Seconds until the next multiple of `period`.

    All sources then wake together, and never drift: a scrape interval that is a multiple always spans whole periods.
    """
    return period - (time.monotonic() + period / 10) % period + period / 10
