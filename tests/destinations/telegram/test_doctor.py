import re

import pytest

from watchdog.destinations.telegram.doctor import check
from watchdog.findings import Findings
from watchdog.plugins import load_config

GROUP = -100


@pytest.fixture
def doctor(world, monkeypatch):
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", world.telegram.token)
    world.telegram.chats.add(GROUP)

    async def doctor(*, send_test=False, rule=None, person=None, **keys):
        table = {
            key: value for key, value in world.telegram_table(**{"chat_id": GROUP} | keys).items() if value
        }
        config, lines = load_config(world.configure(telegram=table, rule=rule, person=person)), []
        findings = Findings(lambda grade, step, text: lines.append(f"{grade} {step}: {text}"))
        await check(config.destinations[0], config, findings, send_test)
        return lines[1:]

    return doctor


@pytest.mark.parametrize(
    ("about", "standing", "said"),
    [
        ({}, "member", None),
        ({}, "left", "is not a member"),
        ({}, "kicked", "is not a member"),
        ({}, "muted", "may not send messages"),
        ({"permissions": {"can_send_messages": False}}, "member", "may not send messages"),
        ({"permissions": {"can_send_messages": False}}, "moderator", None),
        ({"type": "channel"}, "left", "Make it an administrator of the channel"),
        ({"type": "channel"}, "moderator", "with the right to post"),
        ({"type": "channel"}, "editor", None),
    ],
)
async def test_seeing_a_chat_is_not_taken_for_the_right_to_write(world, doctor, about, standing, said):
    world.telegram.about[GROUP], world.telegram.standings[GROUP] = about, standing
    [line] = await doctor()
    assert (line.startswith("FAIL"), (said or "may write in") in line) == (bool(said), True)


async def test_a_block_shows_only_when_sending(world, doctor):
    world.telegram.chats.add(7)
    world.telegram.blocked.add(7)
    assert "Only --send-test proves" in (await doctor(chat_id=7))[0]
    assert "blocked by the user" in (await doctor(chat_id=7, send_test=True))[1]


async def test_a_group_that_was_upgraded_is_followed(world, doctor):
    world.telegram.moved[-5] = GROUP
    moved, there = await doctor(chat_id=-5)
    assert ("Set chat_id to that" in moved, there.startswith("ok telegram, chat -100")) == (True, True)


async def test_the_test_goes_to_each_topic_and_rings_only_in_the_default(world, doctor):
    world.telegram.chats.add(-200)
    world.telegram.about[GROUP], world.telegram.topics = {"is_forum": True}, {5, 6}
    routes = [{"message_thread_id": 6}, {"chat_id": -200}, {"chat_id": -200}, {"message_thread_id": 9}]
    lines = await doctor(send_test=True, message_thread_id=5, rule=[{"match": {}} | each for each in routes])
    assert [(m.chat, m.fields.get("message_thread_id"), m.loud) for m in world.telegram.messages] == [
        (GROUP, 5, True),
        (GROUP, 6, False),
        (-200, None, False),
    ]
    assert ["topic 9 is closed or gone" in line for line in lines if line.startswith("FAIL")] == [True]


async def test_a_topic_in_a_chat_that_has_none(doctor):
    assert "message_thread_id does nothing" in (await doctor(message_thread_id=5))[1]


async def test_a_webhook_on_the_bot_is_named(world, doctor):
    world.telegram.webhook = True
    with pytest.raises(Exception, match="has a webhook on this bot"):
        await doctor(commands=True)


async def test_the_chat_to_write_down_has_its_topic_and_is_not_one_that_has_moved(world, doctor):
    world.telegram.say("/start", -5)
    world.telegram.say("", -5, migrate_to_chat_id=GROUP)
    world.telegram.say("/start", GROUP, is_topic_message=True, message_thread_id=5)
    [line] = await doctor(chat_id=None)
    assert line.endswith('write chat_id = -100 and message_thread_id = 5 for "GPUs" (supergroup)')


async def test_a_person_who_cannot_be_reached_is_a_note_and_none_is_rung(world, doctor):
    world.telegram.chats.add(11)
    people = [{"owners": "ada", "telegram": 11}, {"owners": "bo", "telegram": 12}, {"owners": "cy"}]
    lines = await doctor(person=people, send_test=True, commands=True)
    assert [(message.chat, message.loud) for message in world.telegram.messages] == [
        (GROUP, True),
        (11, False),
    ]
    unknown, no_admin, _ = (line for line in lines if not line.startswith("ok"))
    assert (unknown.startswith("note telegram, bo:"), "send it /start" in unknown) == (True, True)
    assert "admin = true" in no_admin
    assert "does not answer /start" in (await doctor(person=people))[-1]


def test_init_offers_buttons_and_the_digest(world, daemons):
    assert daemons.command("init", "host=127.0.0.1").returncode == 0
    world.config_file.write_text(re.sub(r"(?m)^#(?=\w+ = )", "", world.config_file.read_text()))
    [table] = load_config(world.config_file).destinations
    assert (table.commands, table.digest) == (True, "weekly")
