"""Real Prometheus and VictoriaMetrics servers on loopback.

Past samples are given as series: (labels with `__name__`, Unix times, values).
"""

import json
import socket
import subprocess
import urllib.error
import urllib.parse
import urllib.request

from tests.agents import OPENER
from tests.support import eventually, program

BLOCK_SECONDS = 18 * 3600


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def scrape_config(interval, **jobs):
    """Each job is a list of `host:port`. JSON is YAML."""
    period = f"{round(1000 * interval)}ms"
    return {
        "global": {"scrape_interval": period, "scrape_timeout": period},
        "scrape_configs": [
            {"job_name": job, "static_configs": [{"targets": targets}]} for job, targets in jobs.items()
        ],
    }


class _Server:
    def __init__(self, folder, config=None, prefix=""):
        self.folder, self.prefix = folder, prefix
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}{prefix}"
        self.process = None
        folder.mkdir(parents=True, exist_ok=True)
        self.config = folder / "config.yml"
        self.config.write_text(json.dumps(config or {"scrape_configs": []}))

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self.process:
            self.process.kill()
            self.process.wait()

    def start(self):
        with open(self.folder / "log", "w") as log:
            self.process = subprocess.Popen(self.command(), stdout=log, stderr=log)
        eventually(self._ready, 60)
        return self

    def _ready(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            return self.query("1")
        except (urllib.error.URLError, ConnectionError):
            return False

    def request(self, path, data=None):
        with OPENER.open(self.url + path, data, timeout=120) as response:
            return response.read()

    def query(self, query, **parameters):
        asked = urllib.parse.urlencode({"query": query, "nocache": 1, **parameters})
        return json.loads(self.request("/api/v1/query?" + asked))["data"]["result"]


class Prometheus(_Server):
    def command(self):
        return [
            program("prometheus"),
            f"--config.file={self.config}",
            f"--storage.tsdb.path={self.folder / 'data'}",
            "--storage.tsdb.retention.time=1y",
            f"--web.listen-address={self.address}",
            f"--web.route-prefix={self.prefix or '/'}",
        ]

    def start_with(self, *batches):
        """promtool reads its whole input again for each block, so long histories should come a block at a time."""
        text = self.folder / "past.txt"
        for batch in batches:
            with text.open("w") as file:
                for labels, times, values in batch:
                    pairs = [f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in labels.items() if k != "__name__"]
                    name = labels["__name__"] + "{" + ",".join(pairs) + "}"
                    # promtool cuts to whole milliseconds, and would make 0.001 of 0.00199999.
                    file.writelines(f"{name} {v!r} {t + 2e-4:.4f}\n" for t, v in zip(times, values, strict=True))
                file.write("# EOF\n")
            options = ["--quiet", f"--max-block-duration={BLOCK_SECONDS}s", text, self.folder / "data"]
            subprocess.run([program("promtool"), "tsdb", "create-blocks-from", "openmetrics", *options], check=True)
        text.unlink()
        return self.start()


class VictoriaMetrics(_Server):
    def command(self):
        return [
            program("victoria-metrics"),
            f"-promscrape.config={self.config}",
            f"-storageDataPath={self.folder / 'data'}",
            "-retentionPeriod=12",
            "-memory.allowedBytes=256MB",
            f"-httpListenAddr={self.address}",
            f"-http.pathPrefix={self.prefix}",
        ]

    def start_with(self, *batches):
        self.start()
        count = 0
        for batch in batches:
            lines = [
                json.dumps({"metric": labels, "values": values, "timestamps": [round(1000 * t) for t in times]})
                for labels, times, values in batch
                if (count := count + len(times))
            ]
            self.request("/api/v1/import", "\n".join(lines).encode())
        eventually(lambda: f'vm_rows_inserted_total{{type="vmimport"}} {count}\n' in self.request("/metrics").decode())
        self.flush()
        return self

    def flush(self):
        """What it has taken in can otherwise stay out of sight for a few seconds."""
        self.request("/internal/force_flush")
