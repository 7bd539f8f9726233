import time

import anyio
import pytest

from tests.notify.rig import alert, doctor, failed_run, running
from tests.notify.servers import MailServer
from tests.support.waiting import eventually
from watchdog.model import Kind

OPS = "ops@example.org"
OWNERS = {"owner_address": "{owner}@example.org"}
HEADERS = {"From", "To", "Subject", "Date", "Message-ID", "Auto-Submitted"}
MIME = {"Content-Type", "Content-Transfer-Encoding", "MIME-Version"}

# aiosmtpd warns of an attribute that it sets itself.
pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data")


@pytest.mark.parametrize("tls", ["starttls", "tls", "none"])
async def test_an_episode_is_a_thread(configure, tmp_path, tls):
    with MailServer(tmp_path, tls) as server:
        for kind in (Kind.ADVISORY, Kind.ESCALATION, Kind.RESOLVED):
            async with running(configure(email=[server.table])) as rig:
                await rig.send(alert("tráin", kind))
    first, loud, end = server.to(OPS)
    assert (first["Subject"], first["From"]) == ("💤 tráin: 1×H100 idle for 0 s", server.table["from"])
    assert first.get_content().splitlines()[-1] == "[gpu-idle-advisory]"
    assert [(each["In-Reply-To"], each["References"]) for each in (loud, end)] == [
        (first["Message-ID"],) * 2
    ] * 2
    assert [each["Importance"] for each in (first, loud, end)] == [None, "high", None]


async def test_each_recipient_gets_one_mail_for_a_sweep_however_slow(configure, mail):
    table = mail.table | OWNERS | {"to": [OPS, "Cy@example.org"]}
    people = [{"owners": "bo", "email": "robert@example.com"}]
    async with running(configure(email=[table], person=people, sample_every="1h")) as rig:
        rig.announce(alert("early", owner="ada"))
        await rig.store.writes.commit()
        await anyio.sleep(0.3)
        tasks = (alert(f"task-{n:03}", owner="bo") for n in range(150))
        await rig.send(
            *tasks, alert("worst", Kind.ESCALATION, "ada"), alert("own", owner="cy"), failed_run("vm")
        )
    [ops], [cy], [ada], [bo] = map(mail.to, (OPS, "Cy@example.org", "ada@example.org", "robert@example.com"))
    assert (len(mail.mails), ops.get_content()) == (4, cy.get_content())
    assert ops["Subject"] == "🚨 worst: 1×H100 idle for 0 s (and 153 more alerts)"
    names = ("worst", "early", "own:", "vm:", "task-")
    assert [[each.get_content().count(f"{name}") > 0 for name in names] for each in (ops, ada, bo)] == [
        [True] * 5,
        [True, True, False, False, False],
        [False] * 4 + [True],
    ]
    assert bo.get_content().count("• task-") == 150


async def test_a_sweep_that_never_ends_holds_no_mail_for_longer_than_sample_every(configure, mail):
    async with running(configure(email=[mail.table], sample_every="300ms")) as rig:
        rig.announce(alert("a"))
        await rig.store.writes.commit()
        await rig.drained()
    assert len(mail.mails) == 1


async def test_a_mail_about_several_episodes_refers_to_each(configure, mail):
    async with running(configure(email=[mail.table])) as rig:
        await rig.send(alert("a"))
        await rig.send(alert("b"))
        await rig.send(alert("a", Kind.RESOLVED), alert("b", Kind.ESCALATION), alert("c"))
    a, b, both = mail.to(OPS)
    assert (both["In-Reply-To"], both["References"].split()) == (
        b["Message-ID"],
        [a["Message-ID"], b["Message-ID"]],
    )


@pytest.mark.parametrize(
    "text",
    [
        "x\r\nBcc: b@example.org",
        "x\n",
        "x\u2028Bcc: b@example.org",
        "=?utf-8?q?x=0D=0ABcc:_b@example.org?=",
        "b@example.org",
        "b@example.org,c",
        "b%example.com",
        "x\r\n.\r\nMAIL FROM:<b@example.org>",
        "-oQ",
        "ädä",
        "a..b",
        "a" * 900,
    ],
)
async def test_users_text_mails_nobody_and_is_no_header(configure, mail, text):
    async with running(configure(email=[mail.table | OWNERS])) as rig:
        await rig.send(alert(text, owner=text))
    [(recipients, only)] = mail.mails
    assert (recipients, set(only.keys())) == ([OPS], HEADERS | MIME)
    assert only.get_content().endswith("[gpu-idle-advisory]\r\n")


async def test_an_owner_without_a_mailbox_is_reported_once_and_is_no_problem(configure, mail):
    mail.refusals = {
        "gone@example.org": "550 5.1.1 No such user",
        "full@example.org": "452 4.2.2 Mailbox full",
    }
    async with running(configure(email=[mail.table | OWNERS])) as rig:
        await rig.send(alert("a", owner="gone"), alert("b", owner="ada"), alert("c", owner="full"), but=1)
        await rig.send(alert("d", owner="gone"), but=1)
        await eventually(lambda: rig.pending[0].progress.error)
        assert rig.problems() == {}
        mail.refusals.clear()
        await rig.drained()
    said = "".join(each.get_content() for each in mail.to(OPS))
    assert (said.count("[owner-unreachable]"), '"550 5.1.1 No such user"' in said) == (1, True)
    assert [len(mail.to(f"{owner}@example.org")) for owner in ("gone", "ada", "full")] == [0, 1, 1]


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        ("550 5.1.1 helou... User unknown", "Check that address."),
        ("550 5.1.1 No such user; return to sender", "Check that address."),
        ("550 5.7.133 RESOLVER.RST.SenderNotAuthenticatedForGroup", "Check that address."),
        ("554 5.7.1 Relay access denied", "only after a login."),
    ],
)
async def test_no_wording_of_one_owners_refusal_is_a_problem(configure, mail, reply, advice):
    mail.refusals["helou@example.org"] = reply
    async with running(configure(email=[mail.table | OWNERS])) as rig:
        await rig.send(alert("a", owner="helou"))
        assert rig.problems() == {}
    assert advice in "".join(each.get_content() for each in mail.to(OPS))


async def test_a_mistyped_operator_holds_up_no_other_and_gets_the_mail_once_that_is_fixed(configure, mail):
    mail.refusals["opps@example.org"] = "550 5.1.1 No such user"
    async with running(configure(email=[mail.table | {"to": "cy@example.org, opps@example.org"}])) as rig:
        await rig.send(alert("a"), but=1)
        assert "refused opps@example.org" in await rig.problem()
    async with running(configure(email=[mail.table | {"to": ["cy@example.org", OPS]}])) as rig:
        await rig.drained()
    assert [recipients for recipients, _ in mail.mails] == [["cy@example.org"], [OPS]]


async def test_a_second_try_has_the_same_id_and_a_late_mail_says_so(configure, mail):
    mail.refusals["DATA"] = ["451 4.7.1 Later", "554 5.7.1 Looks like spam"]
    async with running(configure(email=[mail.table])) as rig:
        await rig.send(alert("a", time=time.time() - 3600))
    assert (len(mail.tried), len({each["Message-ID"] for each in mail.tried})) == (3, 1)
    assert "Delayed: this is as of 1 h ago" in mail.to(OPS)[0].get_content()


@pytest.mark.parametrize(
    ("server", "keys", "advice"),
    [
        ("starttls", {"user": "other"}, "refused the login"),
        ("starttls", {"ca_file": None}, "certificate that is not trusted"),
        ("tls", {"ca_file": None}, "certificate that is not trusted"),
        ("starttls", {"user": None}, "wants a user and password"),
        ("tls", {"user": None}, "wants a user and password"),
        ("starttls", {"tls": "tls"}, 'tls = "tls"'),
        ("none", {"tls": "starttls", "user": "gpus", "password_file": "password"}, "offers no STARTTLS"),
    ],
)
async def test_a_fault_of_the_set_up_is_named_and_drops_nobodys_mail(
    configure, tmp_path, server, keys, advice
):
    with MailServer(tmp_path, server) as server:
        table = {key: value for key, value in (server.table | OWNERS | keys).items() if value}
        assert advice in (await doctor(configure(email=[table])))[-1]
        async with running(configure(email=[table])) as rig:
            await rig.sweep(alert("a", owner="ada"))
            await eventually(lambda: all(each.progress.error for each in rig.pending))
            assert (advice in await rig.problem(), len(rig.pending)) == (True, 2)
    assert server.mails == []


async def test_doctor_tries_each_operator_and_writes_only_when_asked(configure, mail):
    config = configure(email=[mail.table | OWNERS | {"to": ["gone@example.org", OPS]}])
    mail.refusals["gone@example.org"] = "550 5.1.1 No such user"
    login, gone, ops = await doctor(config)
    assert (login.endswith("over TLS, and lets gpus log in"), gone[:4], ops[:2], mail.mails) == (
        True,
        "FAIL",
        "ok",
        [],
    )
    await doctor(config, send_test=True)
    assert ["A test from" in each["Subject"] for _, each in mail.mails] == [True]
