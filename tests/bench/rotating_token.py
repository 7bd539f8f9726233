"""What it costs to clean a pod's name while a Kubernetes token is replaced every hour of a year."""

import asyncio
import secrets
import ssl
import time

from watchdog.text import clean
from watchdog.transport.kubeconfig_credentials import Credentials
from watchdog.transport.kubeconfig_files import Cluster, User


def microseconds():
    began = time.process_time()
    for number in range(100_000):
        clean(f"train-{number}")
    return (time.process_time() - began) * 10


async def year(folder):
    cluster = Cluster.model_validate({"server": "https://127.0.0.1:9", "folder": folder})
    user = User.model_validate({"tokenFile": "token", "folder": folder})
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for hour in range(1, 365 * 24 + 1):
        (folder / "token").write_text(secrets.token_urlsafe(750))
        # After a listing that fails, the kubeconfig is read anew. Here that happens every time.
        await Credentials(cluster, user, tls).headers(renew=False)
        if hour in (24, 30 * 24, 365 * 24):
            yield microseconds()


def measure(rig, show):
    async def figures():
        return ", ".join([f"{each:.1f}" async for each in year(rig.folder)])

    show("cleaning a name after a day, a month and a year of hourly tokens", f"{asyncio.run(figures())} µs")
