"""A real Prometheus, scraping a stand-in for dcgm-exporter."""

import subprocess

import httpx

from tests.support.servers import free_ports, listening, program
from tests.support.standins.server import StandIn
from tests.support.waiting import until
from watchdog.demo.server import Reply

METRICS = {
    "util": "DEV_GPU_UTIL",
    "mib": "DEV_FB_USED",
    "traffic": "DEV_MEM_COPY_UTIL",
    "watts": "DEV_POWER_USAGE",
    "encoder": "DEV_ENC_UTIL",
    "decoder": "DEV_DEC_UTIL",
    "engine": "PROF_GR_ENGINE_ACTIVE",
}


class Exporter(StandIn):
    def __init__(self):
        super().__init__()
        self.cards = {}
        """By host and index. A key that is not in METRICS is a label, and `None` leaves one out."""

    def answer(self, request):
        lines = []
        for (host, index), card in list(self.cards.items()):
            usual = {
                "gpu": index,
                "UUID": f"GPU-{host}-{index}",
                "modelName": "NVIDIA H100",
                "Hostname": host,
            }
            card = usual | {"mib": 40000, "traffic": 9, "watts": 300, "encoder": 0, "decoder": 0} | card
            labels = ",".join(
                f'{name}="{value}"'
                for name, value in card.items()
                if name not in METRICS and value is not None
            )
            lines += (
                f"DCGM_FI_{metric}{{{labels}}} {card[name]}\n"
                for name, metric in METRICS.items()
                if card.get(name) is not None
            )
        return Reply(200, "".join(lines).encode(), {"Content-Type": "text/plain; version=0.0.4"})


class Prometheus:
    def __init__(self, folder, exporter, every="500ms", labels="{}", job="dcgm"):
        self._program = program("prometheus", "apt-get install prometheus")
        self.folder, self.exporter = folder, exporter
        folder.mkdir()
        (folder / "config.yml").write_text(
            f"global: {{scrape_interval: {every}, scrape_timeout: {every}}}\nscrape_configs:\n- job_name: {job}\n"
            f"  static_configs: [{{targets: ['{exporter.url[7:]}'], labels: {labels}}}]\n"
        )
        [self._port] = free_ports(1)
        self.url = f"http://127.0.0.1:{self._port}"

    def __enter__(self):
        options = (
            f"--config.file={self.folder}/config.yml",
            f"--storage.tsdb.path={self.folder}/data",
            f"--web.listen-address={self.url[7:]}",
        )
        self.process = subprocess.Popen([self._program, *options], stderr=subprocess.DEVNULL)
        until(lambda: listening("127.0.0.1", self._port) and httpx.get(f"{self.url}/-/ready").is_success)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def until_scraped(self):
        def series():
            result = httpx.get(
                f"{self.url}/api/v1/query", params={"query": "count(DCGM_FI_DEV_FB_USED)"}, timeout=30
            ).json()["data"]["result"]
            return int(result[0]["value"][1]) if result else 0

        until(lambda: series() == len(self.exporter.cards), "a scrape")
