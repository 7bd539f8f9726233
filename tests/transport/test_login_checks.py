from types import SimpleNamespace

import anyio

from watchdog.model import Endpoint
from watchdog.transport import login_checks
from watchdog.transport.login_checks import LoginChecks
from watchdog.transport.stream import Unreachable

HOST = Endpoint("a", "a")


def pool_that(ask):
    return SimpleNamespace(ask=ask, is_connected=lambda _: False, hold=lambda *_: None)


async def test_a_failure_is_tried_again_ever_less_often(monkeypatch):
    now, tried = 0, []

    async def refuse(*_):
        tried.append(now // 60)
        raise Unreachable("no", refused=True)

    clock = SimpleNamespace(
        current_time=lambda: now, move_on_after=anyio.move_on_after, create_task_group=anyio.create_task_group
    )
    monkeypatch.setattr(login_checks, "anyio", clock)
    checks = LoginChecks(pool_that(refuse), 120)
    while now < 3600:
        await checks.check([HOST])
        now += 60
    assert tried == [0, 2, 6, 14, 29, 44, 59]


async def test_a_machine_that_never_answers_does_not_hold_up_the_round(monkeypatch):
    monkeypatch.setattr(login_checks, "ROUND_SECONDS", 0.01)
    checks = LoginChecks(pool_that(lambda *_: anyio.sleep_forever()), 120)
    await checks.check([HOST])
    assert str(checks.error(HOST)) == "SSH has not answered yet."
