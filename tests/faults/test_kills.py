import os
import random
import sqlite3
import time
from collections import Counter
from contextlib import closing

from tests.support.daemon import QUICK
from tests.support.standins.server import HANG_UP
from tests.support.standins.telegram import failure
from watchdog.demo.server import Reply

KILLS, SEED = int(os.environ.get("KILLS", 8)), int(os.environ.get("SEED", 1))
TIERS = ("gpu-idle-advisory", "gpu-idle-escalation")


def test_sigkill_at_random_moments_loses_no_alert_and_resets_no_clock(world, daemons):
    dice, telegram, lost_replies = random.Random(SEED), world.telegram, []

    def lose_the_reply(request):
        with telegram.lock:
            lost_replies.append(b"gpu-idle" in request.body and telegram.answer(request).status == 200)
        return HANG_UP

    def slowly(request):
        with telegram.lock:
            reply = telegram.answer(request)
        time.sleep(0.3)
        return reply

    mishaps = [
        HANG_UP,
        Reply(502, b"<html>"),
        failure(429, "Too Many Requests", retry_after=1),
        lose_the_reply,
        slowly,
    ]
    # Each pod has a chat of its own, so that no message stands for several.
    rules = [{"match": {"name": f"pod-{n}"}, "chat_id": 10_000 + n} for n in range(KILLS)]
    telegram.chats |= {rule["chat_id"] for rule in rules}
    world.runpod.page_size = None
    policy = {"advisory_after": "300ms", "escalation_after": "1500ms", "backstop_after": "1500ms"}
    world.configure(**QUICK, policy=policy, rule=rules, runpod=[world.runpod_table()])
    clocks = {}
    for number in range(KILLS):
        world.runpod.add_pod(f"pod-{number}", None, runtime={"gpus": [{"util": 0}]})
        telegram.mishaps.extend([dice.choice(mishaps)] * (dice.random() < 0.3))
        daemons.log.write_text("")
        daemons.process = world.start_daemon(daemons.log)
        if dice.random() < 0.9:  # The rest are killed while they start.
            daemons.until(lambda: daemons.events("watching"))
        time.sleep(dice.uniform(0, 1.2))
        daemons.process.kill()
        daemons.process.wait()
        if daemons.events("watching"):
            for name, row in daemons.fleet().items():
                since, seconds = clocks.get(name) or (row["gpu_idle_since_epoch"], 0)
                assert (row["gpu_idle_since_epoch"], row["idle_seconds"] >= seconds) == (since, True)
                clocks[name] = since, row["idle_seconds"]

    def stored():
        with closing(sqlite3.connect(world.state_dir / "state.db")) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            return database.execute(
                "SELECT progress ->> '$.routing.chat_id', iif(alert ->> '$.tier' = 'quiet', ?, ?), status "
                "FROM alerts JOIN deliveries ON alert_id = id",
                TIERS,
            ).fetchall()

    daemons.log.write_text("")
    daemons.start()
    daemons.until(
        lambda: (
            sum(row[1:] == (TIERS[1], "sent") for row in stored()) == KILLS and "pending" not in str(stored())
        )
    )
    daemons.stop()
    received, rows = Counter((message.chat, message.kind) for message in telegram.messages), stored()
    # Where both tiers fell due while it was down, only the louder is raised.
    assert sorted(chat for chat, kind, _ in rows if kind == TIERS[1]) == [rule["chat_id"] for rule in rules]
    assert len({row[:2] for row in rows}) == len(rows)
    assert [row for row in rows if row[:2] not in received and row[1:] != (TIERS[0], "superseded")] == []
    duplicates = sum(received.values()) - len(received)
    print(
        f"\n{KILLS} kills, {len(rows)} alerts: 0 lost, {sum(row[2] == 'superseded' for row in rows)} advisories replaced by "
        f"their escalation, {duplicates} duplicates, of which up to {sum(lost_replies)} from replies dropped on purpose"
    )
    world.telegram.violations.clear()  # A new process cannot know the pace of the one that was killed.
