import pytest

from tests.notify.rig import alert, running
from tests.support.daemon import QUICK
from tests.support.servers import free_ports
from watchdog.demo.machine import slurm_job
from watchdog.model import Kind
from watchdog.plugins import load_config
from watchdog.store.reader import StateReader

GROUP, ADA, BO, ADMIN, ALLOWED, STRANGER = -100, 11, 12, 13, 14, 99
PEOPLE = [
    {"owners": ["ada", "ada_l"], "telegram": ADA},
    {"owners": ["bo"], "telegram": BO},
    {"owners": ["cy"], "email": "cy@example.org"},
    {"telegram": ADMIN, "admin": True},
]
JOBS = [("ada", "interactive"), ("ada_l", "interactive"), ("bo", "interactive"), ("bo", "secret-plan")]


def shown(world, chat):
    return [message for message in world.telegram.messages if message.chat == chat]


@pytest.fixture
def config(world, monkeypatch):
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", world.telegram.token)
    world.telegram.chats |= {GROUP, ADA, BO}

    def config(chat_id=GROUP):
        return load_config(
            world.configure(**QUICK, person=PEOPLE, telegram=world.telegram_table(chat_id=chat_id))
        )

    return config


async def test_an_owner_gets_their_own_and_the_operators_copy_mentions_them(world, config):
    async with running(config()) as rig:
        await rig.send(alert("a", Kind.ESCALATION, "ada_l"), alert("c", Kind.ESCALATION, "cy"))
        await rig.send(alert("a", Kind.RESOLVED, "ada_l"))
    own, over = shown(world, ADA)
    assert (own.kind, own.loud, over.fields["reply_parameters"]["message_id"]) == (
        Kind.ESCALATION,
        True,
        own.id,
    )
    mention = f'For <a href="tg://user?id={ADA}">ada_l</a>'
    assert [mention in each.fields["text"] for each in shown(world, GROUP)] == [True, False, False]
    assert ("tg://" in own.fields["text"], shown(world, BO)) == (False, [])


async def test_in_a_storm_each_owner_gets_only_their_part(world, config):
    async with running(config()) as rig:
        await rig.send(*(alert(f"{who}-{n}", owner=who) for n in range(6) for who in ("ada", "bo")))
    [everything], [adas] = shown(world, GROUP), shown(world, ADA)
    assert ("For ada · bo" in everything.text, adas.text.count("ada-"), "bo-" in adas.text) == (
        True,
        6,
        False,
    )


async def test_an_owner_whose_chat_is_the_operators_gets_one_message(world, config):
    async with running(config(chat_id=ADA)) as rig:
        await rig.send(alert("a", owner="ada"))
    assert ["tg://" in each.fields["text"] for each in world.telegram.messages] == [False]


@pytest.mark.parametrize("said", ["blocked by the user", "chat not found"])
async def test_a_blocked_bot_is_told_once_and_is_no_ill_health(world, config, said):
    (world.telegram.blocked.add if "blocked" in said else world.telegram.chats.remove)(ADA)
    async with running(config()) as rig:
        for name in "ab":
            await rig.send(alert(name, owner="ada"))
        assert rig.problems() == {}
        world.telegram.blocked.clear()
        world.telegram.chats.add(ADA)
        await rig.send(alert("c", owner="ada"))
    [told] = [each for each in shown(world, GROUP) if each.kind == "owner-unreachable"]
    assert (told.loud, said in told.text, "unblock the bot or send it /start" in told.text) == (
        False,
        True,
        True,
    )
    assert (len(shown(world, GROUP)), len(shown(world, ADA))) == (4, 1)


class Lab:
    """A running daemon with a cluster of idle jobs, and the people who talk to its bot."""

    def __init__(self, world, daemons):
        self.world, self.daemons, self.telegram = world, daemons, world.telegram

    def start(self, jobs=JOBS, advisory_after=0, person=PEOPLE, telegram=(), **more):
        world = self.world
        self.telegram.chats |= {GROUP, ADA, BO}
        world.network.add("n1", *[0] * len(jobs))
        world.network.add("login").machine.run_jobs(
            *(
                slurm_job(n + 1, name, "n1", f"gpu:1(IDX:{n})", user_name=who)
                for n, (who, name) in enumerate(jobs)
            )
        )
        world.configure(
            **QUICK,
            person=person,
            policy={"advisory_after": advisory_after},
            slurm=[{"name": "c", "login": "login", "users": ["*"]}],
            telegram=world.telegram_table(
                chat_id=GROUP, commands=True, allowed_users=[ALLOWED], **dict(telegram)
            ),
            **more,
        )
        self.daemons.start()
        self.daemons.until(lambda: sum(bool(row["idle_seconds"]) for row in self.rows()) == len(jobs))

    def rows(self):
        with StateReader(self.world.state_dir) as reader:
            return reader.workload_rows()

    def snoozed(self):
        return sorted((row["owner"], row["name"]) for row in self.rows() if row["snoozed_until"])

    def ask(self, user, text, chat=None, **more):
        before = len(self.telegram.messages)
        self.telegram.say(text, chat or user, user, **more)

        def answers():
            return [
                m
                for m in self.telegram.messages[before:]
                if m.fields.get("reply_parameters", {}).get("message_id") == 10**6
            ]

        [answer] = self.daemons.until(answers)
        assert answer.chat == (chat or user)
        return answer.text

    def press(self, user, message, label):
        before = len(self.telegram.toasts)
        self.telegram.press(message, label, user)
        return self.daemons.until(lambda: self.telegram.toasts[before:])[0]

    def alert(self, chat, *words):
        def found():
            return [m for m in shown(self.world, chat) if all(word in m.text for word in words)]

        return self.daemons.until(found)[0]


@pytest.fixture
def lab(world, daemons):
    return Lab(world, daemons)


def test_a_person_sees_and_snoozes_only_their_own(lab):
    lab.start()
    status = lab.ask(ADA, "/status", GROUP)
    assert status.splitlines()[:2] == ["Only the workloads of ada, ada_l:", "2 workloads: 2 idle."]
    for text in ("/why secret-plan", "/snooze secret-plan 1h", "/unsnooze 4", "/snooze bo/interactive 1h"):
        assert lab.ask(ADA, text).startswith("Among yours, no workload is called")
    assert "secret-plan" not in lab.ask(ADA, "/why secret-pla") + lab.ask(ADA, "/report") + status
    assert ("secret-plan" in lab.ask(BO, "/report"), lab.snoozed()) == (True, [])
    assert "(2 workloads)" in lab.ask(ADA, "/snooze */interactive 1h")
    assert "ended any snooze" in lab.ask(BO, "/unsnooze interactive")
    assert lab.snoozed() == JOBS[:2]
    assert "Now: idle" in lab.ask(BO, "/why secret-plan")


def test_an_admin_acts_on_all_and_is_asked_which_owner(lab, daemons):
    lab.start()
    assert all("4 workloads" in lab.ask(user, "/status") for user in (ADMIN, ALLOWED))
    assert lab.ask(ADMIN, "/snooze interactive 1h 30m", GROUP).splitlines() == [
        "2 owners have a workload called interactive. Which do you mean?",
        "/snooze ada/interactive 1h 30m – 2 workloads",
        "/snooze bo/interactive 1h 30m – idle, on slurm",
        "/snooze */interactive 1h 30m – all of them",
    ]
    assert ("Which do you mean?" in lab.ask(ALLOWED, "/why interactive"), lab.snoozed()) == (True, [])
    lab.ask(ADMIN, "/snooze ada/interactive 1h")
    assert lab.snoozed() == JOBS[:2]
    assert (
        "It belongs to ada, ada_l, bo"
        in daemons.command("snooze", "interactive", "1h", "--owner", "cy").stderr
    )
    assert daemons.command("snooze", "interactive", "1h", "--owner", "bo").returncode == 0
    assert lab.snoozed() == JOBS[:3]


def test_why_finds_jobs_that_have_ended_under_the_same_permissions(lab, world, daemons):
    lab.start()
    world.network.servers["login"].machine.run_jobs(slurm_job(9, "other", "n1", "gpu:1(IDX:0)"))
    daemons.until(lambda: len(lab.rows()) == 1)
    assert "/why bo/interactive – ended, on slurm" in lab.ask(ADMIN, "/why interactive")
    assert "This one ended last. Before it: 1." in lab.ask(ADMIN, "/why ada/interactive")
    assert "no workload is called" in lab.ask(ADA, "/why secret-plan")
    assert "Now: ended" in lab.ask(BO, "/why 4")
    daemons.until(lambda: any(photo.chat == BO for photo in lab.telegram.photos))


def test_the_end_of_an_alert_keeps_its_owner_and_job_id(lab, world, daemons):
    lab.start([JOBS[3]], advisory_after="200ms")
    for chat in (BO, GROUP):
        lab.alert(chat, "secret-plan")
    world.network.servers["n1"].machine.set(90)
    daemons.until(lambda: len(lab.telegram.edits) == 2)
    assert ["job 1 on n1 · bo" in each.text for each in lab.telegram.edits] == [True, True]
    assert [(e["owner"], e["provider_id"]) for e in daemons.events("alert")] == [("bo", "1")] * 2


def test_a_stranger_learns_their_id_and_nothing_else(lab):
    lab.start()
    lab.telegram.chats.add(-200)
    lab.telegram.say("/status", STRANGER, STRANGER)
    lab.telegram.say("/status", -200, ADMIN)
    lab.telegram.say("/start", -200, STRANGER)
    greeting = lab.ask(STRANGER, "/start from-a-link", age=3600)
    assert (greeting.splitlines()[-1], len(lab.telegram.messages)) == (f"telegram = {STRANGER}", 1)
    assert lab.ask(STRANGER, "/snooze secret-plan 1h", GROUP) == greeting
    assert "anonymously" in lab.ask(
        1087968824, "/status", GROUP, sender_chat={"id": GROUP, "type": "supergroup"}
    )
    assert ("The alerts of bo come to" in lab.ask(BO, "/start"), lab.snoozed()) == (True, [])


def test_a_reply_is_about_its_alerts_workload(lab):
    lab.start(JOBS[1:3], advisory_after="200ms")
    bos = lab.alert(GROUP, "For bo")
    assert "not yours" in lab.ask(ADA, "/snooze 1h", GROUP, reply_to=bos)
    assert "snoozed interactive for 1 h 30 min" in lab.ask(ADMIN, "/snooze 1h 30 min", GROUP, reply_to=bos)
    assert lab.snoozed() == [JOBS[2]]
    assert "1 workload: 1 idle" in lab.ask(ADMIN, "/status", GROUP, reply_to=bos)
    assert "ended any snooze" in lab.ask(ADMIN, "/unsnooze interactive", GROUP, reply_to=bos)
    own = lab.alert(ADA, "interactive")
    assert "· ada_l" in lab.ask(ADA, "/why", reply_to=own)
    assert "has no unit" in lab.ask(ADA, "/snooze 30", reply_to=own)


def test_with_no_persons_a_reply_only_stands_in_for_a_name(lab):
    lab.start(JOBS[1:3], advisory_after="200ms", person=None)
    bos = lab.alert(GROUP, "· bo")
    lab.telegram.say("/start", STRANGER, STRANGER)
    lab.ask(ALLOWED, "/snooze 1h", GROUP, reply_to=bos)
    assert lab.snoozed() == [JOBS[2]]
    assert "(2 workloads)" in lab.ask(ALLOWED, "/snooze interactive 1h", GROUP, reply_to=bos)
    assert {message.chat for message in lab.telegram.messages} == {GROUP}


def test_buttons_obey_the_same_permissions_and_both_copies_show_the_answer(lab, daemons):
    lab.start([JOBS[3]], advisory_after="200ms")
    operators, own = lab.alert(GROUP, "secret-plan"), lab.alert(BO, "secret-plan")
    assert "not yours" in lab.press(ADA, operators, "Snooze 1 h")
    assert ("Send it /start" in lab.press(STRANGER, operators, "Snooze 1 h"), lab.snoozed()) == (True, [])
    assert "snoozed it" in lab.press(BO, own, "Snooze 1 h")
    daemons.until(lambda: len(lab.telegram.edits) == 2)
    assert [(e.id, "User 12 snoozed" in e.text, "For bo" in e.text) for e in lab.telegram.edits] == [
        (own.id, True, False),
        (operators.id, True, True),
    ]
    assert lab.snoozed() == [JOBS[3]]


def test_buttons_and_replies_work_under_a_name_of_ones_own(lab):
    lab.start([JOBS[3]], advisory_after="200ms", telegram={"name": "phones"})
    own = lab.alert(BO, "secret-plan")
    assert "Now: idle" in lab.ask(BO, "/why", reply_to=own)
    assert ("snoozed it" in lab.press(BO, own, "Snooze 1 h"), lab.snoozed()) == (True, [JOBS[3]])


def test_only_an_admin_reads_why_a_delivery_fails(lab, daemons):
    dead = {"host": "127.0.0.1", "port": free_ports(1)[0], "from": "a@example.org", "to": "b@example.org"}
    lab.start([JOBS[3]], advisory_after="200ms", email=[dead])
    daemons.until(lambda: "The mail server" in daemons.command("alerts").stdout)
    admins, own = (lab.ask(user, "/why secret-plan") for user in (ADMIN, BO))
    assert ("The mail server" in admins, "mail server" in own, "email: not delivered yet" in own) == (
        True,
        False,
        True,
    )


def test_under_a_list_a_press_counts_for_ones_own_part(lab):
    jobs = [("ada", f"a{n}") for n in range(2)] + [("cy", f"c{n}") for n in range(5)]
    lab.start(jobs, advisory_after="200ms")
    listed = lab.alert(GROUP, "7 workloads are idle")
    assert ("snoozed their 2 of 7" in lab.press(ADA, listed, "Snooze 8 h"), lab.snoozed()) == (True, jobs[:2])
    assert ("snoozed all 7" in lab.press(ADMIN, listed, "Snooze 8 h"), lab.snoozed()) == (True, jobs)


def test_rules_give_an_owner_a_price_and_a_chat_together(world, daemons):
    world.telegram.chats |= {GROUP, -200, ADA}
    world.network.add("big", 0, 0, 0, 0)
    world.network.add("small", 0)
    rules = [
        {"match": {"owner": "", "min_gpus": 4}, "owner": "ada", "chat_id": -200, "continue": True},
        {"match": {"lane": "host"}, "usd_per_hour": 7},
        {"match": {"name": "small"}, "ignore": True},
        {"match": {"min_usd_per_hour": 100}, "ignore": True},
    ]
    world.configure(
        **QUICK,
        person=PEOPLE,
        rule=rules,
        policy={"advisory_after": "300ms"},
        host=[{"name": "big"}, {"name": "small"}],
        telegram=world.telegram_table(chat_id=GROUP),
    )
    daemons.start()
    assert sorted((m.chat, m.text.split()[1].rstrip(":")) for m in daemons.until_messages(3)) == [
        (-200, "big"),
        (GROUP, "small"),
        (ADA, "big"),
    ]
    assert {name: (row["owner"], row["usd_per_hour"]) for name, row in daemons.fleet().items()} == {
        "big": ("ada", 7),
        "small": (None, 7),
    }
    [hidden], [unused] = (
        daemons.events(f"a rule {said}")
        for said in ("is hidden by an earlier one", "matches nothing at present")
    )
    assert (hidden["rule"], "continue = true to rule[2]" in hidden["detail"]) == ("rule[3]", True)
    assert (unused["rule"], unused["match"]) == ("rule[4]", {"min_usd_per_hour": 100})
    assert "owner = ada (rule[1])" in daemons.command("explain", "big").stdout
