"""Holds what we send, and what the stand-ins answer, to aiogram's models of the Bot API."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from pydantic import BaseModel, TypeAdapter

from tests.support.daemon import QUICK
from tests.support.standins.telegram import STANDINGS, failure
from tests.support.waiting import until
from watchdog.demo.telegram import Telegram as DemoTelegram


@pytest.fixture(scope="module")
def check():
    from aiogram import methods  # It takes seconds, so only these tests pay for it.
    from aiogram.types import BufferedInputFile

    def check(method, fields, result):
        model = getattr(methods, method[0].upper() + method[1:])
        if "photo" in fields:
            fields = fields | {"photo": BufferedInputFile(fields["photo"], "chart.png")}
        # Strictly, so that a number in quotes is not taken for a number.
        request = model.model_validate(fields, strict=True)
        assert unknown_keys([request, TypeAdapter(model.__returning__).validate_python(result)]) == []

    return check


def unknown_keys(value):
    """The models let these pass, and Telegram would ignore them."""
    if isinstance(value, BaseModel):
        return [*(value.model_extra or ()), *unknown_keys([each for _, each in value])]
    return [key for each in value for key in unknown_keys(each)] if isinstance(value, list) else []


def test_the_check_catches_a_wrong_request_and_a_wrong_answer(check):
    fields = {"chat_id": 1, "text": "a"}
    sent = {"message_id": 1, "date": 1, "chat": {"id": 1, "type": "private"}}
    check("sendMessage", fields, sent)
    for wrong in ({"reply_parameters": {"message_id": 1, "silent": True}}, {"message_thread_id": "5"}):
        with pytest.raises((AssertionError, ValueError)):
            check("sendMessage", fields | wrong, sent)
    with pytest.raises(ValueError, match="date"):
        check("sendMessage", fields, {"message_id": 1})


def test_every_call_of_the_daemon_and_of_doctor(world, daemons, check):
    telegram, machine = world.telegram, world.network.add("lab", 0).machine
    telegram.chats.add(-100)
    telegram.about[-100], telegram.topics = {"username": "gpus", "is_forum": True}, {5}
    world.configure(
        **QUICK,
        policy={"advisory_after": 0, "escalation_after": 0, "backstop_after": "500ms"},
        host=[{"name": "@lab", "address": "lab", "usd_per_hour": 1}],
        telegram=world.telegram_table(commands=True, chat_id="@gpus", message_thread_id=5),
    )
    assert daemons.command("doctor", "--send-test").returncode == 0
    daemons.start()
    daemons.until(lambda: telegram.photos)
    telegram.press(daemons.told("gpu-idle-escalation"), "On it")
    telegram.say("/status", -100, is_topic_message=True, message_thread_id=5, reply_to=telegram.messages[1])
    daemons.until(lambda: len(telegram.messages) == 3)
    telegram.mishaps.append(failure(400, "Bad Request: can't parse entities"))
    machine.set(90)
    daemons.told("resolved")
    exchanges = list(telegram.exchanges)
    for exchange in exchanges:
        check(*exchange)
    assert {method.lower() for method, _, _ in exchanges} == {
        name.removeprefix("_on_") for name in dir(telegram) if name.startswith("_on_")
    }


@pytest.mark.parametrize("standing", STANDINGS)
def test_each_standing_in_a_chat(world, check, standing):
    world.telegram.chats.add(-100)
    world.telegram.standings[-100] = standing
    call(world.telegram, "getChatMember", {"chat_id": -100, "user_id": 123456789})
    check(*world.telegram.exchanges[0])


def test_the_demos_answers(check):
    fields = {"chat_id": 1, "text": "a"}
    with DemoTelegram() as telegram:
        check("sendMessage", fields, call(telegram, "sendMessage", fields).json()["result"])


def test_of_two_pollers_the_older_gets_the_conflict(world):
    with ThreadPoolExecutor() as pool:
        older = pool.submit(call, world.telegram, "getUpdates", {"timeout": 30})
        until(lambda: world.telegram._waiting_poll)
        assert call(world.telegram, "getUpdates", {"timeout": 0}).status_code == 200
        assert not older.done()
        newer = pool.submit(call, world.telegram, "getUpdates", {"timeout": 30})
        assert older.result().status_code == 409
        world.telegram.say("/help", 1)
        assert len(newer.result().json()["result"]) == 1


def call(telegram, method, fields):
    return httpx.post(f"{telegram.url}/bot{telegram.token}/{method}", json=fields, timeout=40)
