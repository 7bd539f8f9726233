"""One real daemon on many lanes at once, with real sshd behind the clouds."""

import re

import pytest

from tests.real.test_htcondor import pool as condor  # noqa: F401
from tests.support.daemon import QUICK
from tests.support.prometheus import Exporter, Prometheus
from tests.support.standins import lambda_cloud, vast

pytestmark = pytest.mark.xdist_group("kubernetes")


@pytest.fixture
def clouds(world, sshd, moto):
    """An idle and a busy machine on each of AWS, Lambda and Vast.ai, and the tables that watch them."""
    ssh = {"user": sshd.user, "port": sshd.port}
    with lambda_cloud.Lambda() as at_lambda, vast.Vast() as at_vast:
        for state, utilisation in (("idle", 0), ("busy", 90)):
            for lane, cards in (("aws", 4), ("lambda", 8), ("vast", 2)):
                sshd.add(f"{state}-{lane}", *[utilisation] * cards)
            address = sshd.addresses[f"{state}-aws"]
            moto.launch(f"{state}-aws", "g5.12xlarge", tags={"owner": "ada"}, PrivateIpAddress=address)
            at_lambda.add(f"{state}-lambda", sshd.addresses[f"{state}-lambda"])
            at_vast.add(f"{state}-vast", sshd.port, sshd.addresses[f"{state}-vast"], gpu_util=50)
        yield {
            "aws": [moto.table(world.folder, ssh=ssh)],
            "lambda": [at_lambda.table(world.folder, ssh=ssh)],
            "vast": [at_vast.table(world.folder, ssh={"user": sshd.user})],
        }
    assert at_lambda.violations + at_vast.violations == []


def test_each_cloud_gets_its_own_words_and_keeps_its_secrets(world, daemons, sshd, clouds):
    sshd.start()
    world.configure(**QUICK, policy={"advisory_after": "1s"}, ssh={"config_file": sshd.config_file}, **clouds)
    daemons.start()
    texts = sorted(message.text for message in daemons.until_messages(3))
    daemons.stop()
    expected = [
        ("idle-aws: 4×A10G idle", "$5.67/h (estimate)", "AWS us-east-1a · ada · Open in console"),
        ("idle-lambda: 8×H100 idle", "$35.92/h; ", "Lambda us-west-1", "bills even when it is shut down"),
        ("idle-vast: 2×RTX 4090 idle", "$0.80/h; ", "Vast.ai instance 7000"),
    ]
    assert [
        part for text, parts in zip(texts, expected, strict=True) for part in parts if part not in text
    ] == []
    kept = (
        b"".join(path.read_bytes() for path in (daemons.log, *world.state_dir.iterdir()))
        + str(texts).encode()
    )
    keys = [clouds[lane][0]["api_key_file"].read_text() for lane in ("lambda", "vast")]
    secrets = (lambda_cloud.SECRET, vast.SECRET, "start-up-secret", "moto-secret", *keys)
    assert [secret for secret in secrets if secret.encode() in kept] == []


def test_one_daemon_on_all_nine_lanes_delivers_a_priced_alert_from_each(
    world,
    daemons,
    sshd,
    clouds,
    slurm,
    k8s,
    condor,  # noqa: F811
):
    sshd.add("login", environment=slurm.environment)
    for name in ("gpu1", "gpu2", "idle-gcp", "idle-runpod", "idle-host"):
        sshd.add(name, *[0] * (4 if name.startswith("gpu") else 2))
    sshd.start()
    world.gcp.add_vm("idle-gcp", sshd.addresses["idle-gcp"], "a2-highgpu-2g")
    pod = world.runpod.add_pod("idle-runpod", sshd.port, gpus=2, cost=4.0)
    pod["ssh"]["direct"]["host"] = sshd.addresses["idle-runpod"]
    slurm.submit("idle-slurm", "-w", "gpu1", "--gres=gpu:2")
    slurm.until_running(1)
    k8s.add_pod("ml", "idle-kubernetes", "gpu1", 1)
    world.network.add("localhost", 0, 0, 0)
    job = "executable=/bin/sleep\narguments=600\nbatch_name=idle-htcondor\nrequest_gpus=1\nrequest_memory=32\nrequest_disk=1024\nqueue\n"
    assert condor("condor_submit", text=job).returncode == 0
    prices = {"aws": 5.672, "lambda": 35.92, "vast": 0.8021, "gcp": 7.3468, "runpod": 4}
    prices |= {"host": 2.5, "slurm": 6, "kubernetes": 3, "htcondor": 3}
    with Exporter() as exporter, Prometheus(world.folder / "p", exporter) as prometheus:
        exporter.cards = {("node", 0): {"util": 0, "namespace": "ml", "pod": "idle-kubernetes"}}
        prometheus.until_scraped()
        cluster = {"name": "rig", "usd_per_gpu_hour": 3}
        world.configure(
            sample_every="500ms",
            discover_every="1s",
            policy={"advisory_after": "2s"},
            ssh={"config_file": sshd.config_file},
            gcp=[world.gcp_table()],
            runpod=[world.runpod_table(ssh={"user": sshd.user})],
            slurm=[cluster | {"login": "login"}],
            kubernetes=[
                cluster | {"kubeconfig": k8s.kubeconfig(world.folder), "prometheus_url": prometheus.url}
            ],
            htcondor=[cluster | {"login": "login", "ssh": {"config_file": world.network.config_file}}],
            host=[{"name": "idle-host", "usd_per_hour": 2.5}],
            **clouds,
        )
        daemons.start()

        def delivered():
            text = "\n".join(message.text for message in world.telegram.messages)
            return set(
                re.findall(r"idle-(\w+): .* idle for .*, (?:about \$[\d.]+|under a cent) so far", text)
            )

        daemons.until(lambda: delivered() == prices.keys())
        daemons.stop()
    alerts = [(each["lane"], each["kind"], each["usd_per_hour"]) for each in daemons.events("alert")]
    assert sorted(alerts) == sorted((lane, "gpu-idle-advisory", price) for lane, price in prices.items())
    assert {row["state"] for name, row in daemons.fleet().items() if name.startswith("busy")} == {"busy"}
