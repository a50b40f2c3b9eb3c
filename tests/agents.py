"""Starting a real agent, and reading its scrapes."""

import re
import subprocess
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from tests.support import LOADPRINT, eventually

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Scrape:
    def __init__(self, text):
        self.text = text
        self.samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def find(self, metric, /, **labels):
        names = (metric, "loadprint_" + metric)
        return [s for s in self.samples if s.name in names and labels.items() <= s.labels.items()]

    def value(self, metric, /, **labels):
        """The one such series' value, or None if there is none."""
        found = self.find(metric, **labels)
        assert len(found) <= 1, found
        return found[0].value if found else None

    def by(self, label, metric, /, **labels):
        return {sample.labels[label]: sample.value for sample in self.find(metric, **labels)}


class Agent:
    def __init__(self, start, *options, prefix=()):
        command = [*prefix, *LOADPRINT, "agent", "--listen", "127.0.0.1:0", *options]
        self.process = start(command, stderr=subprocess.PIPE, text=True)
        line = self.process.stderr.readline()
        assert "serving" in line, line + self.process.stderr.read()
        self.url = re.search(r"https?://[^/]+", line)[0]
        self.port = int(self.url.rpartition(":")[2])

    def scrape(self):
        with OPENER.open(self.url + "/metrics", timeout=5) as response:
            return Scrape(response.read().decode())

    def until(self, condition, seconds=15):
        """The first scrape of which the condition holds."""
        return eventually(lambda: condition(scrape := self.scrape()) and scrape, seconds)
