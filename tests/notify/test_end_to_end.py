"""The real daemon with several destinations, and the commands that show what it sent."""

import json

from tests.support.daemon import QUICK
from tests.support.standins.server import HANG_UP

FIELDS = {
    "schema", "alert_id", "episode_id", "time", "kind", "loud", "resolves", "workload", "id", "provider_id",
    "lane", "owner", "labels", "gpu_count", "usd_per_hour", "seconds", "wasted_usd", "link", "text",
}  # fmt: skip


def test_one_object_describes_an_alert_everywhere_and_no_secret_is_kept(
    world, daemons, receiver, slack, mail
):
    machine = world.network.add("lab", 0, 0).machine
    slack.outage = HANG_UP
    policy = {"advisory_after": "500ms", "backstop_after": "1s", "escalation_after": "1s"}
    world.configure(
        **QUICK,
        policy=policy,
        host=[{"name": "lab", "usd_per_hour": 4, "owner": "ada"}],
        webhook=[receiver.table],
        slack=[{"url": slack.address}],
        email=[mail.table | {"owner_address": "{owner}@example.org"}],
    )
    daemons.start()
    daemons.until(lambda: ("lab", "gpu-idle-escalation") in receiver.told and mail.to("ada@example.org"))
    [active] = map(json.loads, daemons.command("alerts", "--active", "--json").stdout.splitlines())
    assert (active["kind"], active["active"]) == ("gpu-idle-escalation", True)
    machine.set(90, 90)
    daemons.until(lambda: ("lab", "resolved") in receiver.told)
    daemons.stop()

    posted = [event["data"] for event in receiver.events]
    listed = list(map(json.loads, daemons.command("alerts", "--json").stdout.splitlines()))
    assert (posted[-1].keys() >= FIELDS, posted[-1]["resolves"]) == (True, "gpu-idle-escalation")
    for each in (listed, daemons.events("alert")):
        assert [{key: alert[key] for key in posted[0]} for alert in each] == posted
    statuses = {each["destination"]: each["status"] for each in listed[-1]["deliveries"]}
    assert (statuses["webhook"], statuses["slack"]) == ("sent", "pending")

    table = daemons.command("alerts").stdout
    for words in (
        "email to ada: sent",
        "resolved (gpu-idle-escalation)",
        "Slack could not be reached",
        "No daemon",
    ):
        assert words in table
    assert "No alert is open" in daemons.command("alerts", "--active").stdout
    replayed = daemons.command("replay", "--json").stdout.splitlines()
    assert json.loads(replayed[-1])["resolves"] == "gpu-idle-escalation"

    kept = b"".join(path.read_bytes() for path in (daemons.log, *world.state_dir.glob("state.db*")))
    secrets = (receiver.path, receiver.secret, slack.address.removeprefix(slack.url), mail.password)
    assert [secret for secret in secrets if secret.encode() in kept + table.encode()] == []
