import pytest

from watchdog.destinations.telegram.markup import as_html, plain_fields, text_fields
from watchdog.wording.message import Link, Message, Strong


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("@everyone", "<code>@everyone</code>"),
        ("run /ban@other_bot now", "run <code>/ban@other_bot</code> now"),
        ("example.org/login?a=1&b=2", "<code>example.org/login?a=1&amp;b=2</code>"),
        ("see tg://user?id=1.", "see <code>tg://user?id=1</code>."),
        ("<i>gpu1.example.org</i>", "&lt;i&gt;gpu1.example.org&lt;/i&gt;"),
        ("$88.49/h, 1.5 GB in /var/log/x, ml@lab", "$88.49/h, 1.5 GB in /var/log/x, ml@lab"),
    ],
)
def test_a_name_becomes_no_mention_command_or_link(name, shown):
    assert as_html(Message("💤", [Strong(name)])) == f"💤 <b>{shown}</b>"


def test_plain_text_is_guarded_too_in_utf_16_units_and_keeps_what_is_ours():
    fields = text_fields("💤 @everyone: see /help", keep=["/help"])
    assert fields["entities"] == [{"type": "code", "offset": 3, "length": 9}]
    assert "entities" not in plain_fields(Message("💤", [Link("console", "https://example.org/vm?a=1")]))
