import threading
import time
from concurrent.futures import ThreadPoolExecutor

from loadprint.collector.turnstile import Turnstile


def test_the_others_still_take_turns_past_one_that_is_stuck():
    turnstile, stuck, release, inside = Turnstile(0.5), threading.Event(), threading.Event(), []

    def hang():
        with turnstile.turn():
            stuck.set()
            release.wait()

    def company(_):
        with turnstile.turn():
            inside.append(1)
            time.sleep(0.001)
            count = len(inside)
            inside.pop()
            return count

    with ThreadPoolExecutor(9) as pool:
        pool.submit(hang)
        stuck.wait()
        try:
            assert set(pool.map(company, range(200), timeout=30)) == {1}
        finally:
            release.set()
