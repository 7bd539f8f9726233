"""The stored form of an alert's progress towards one destination."""

from watchdog.model.delivery import Progress, Receipt, Recipient
from watchdog.store.codec import (
    FLAG,
    NUMBER,
    TEXT,
    WHOLE,
    WHOLE_OR_TEXT,
    Form,
    choice,
    list_of,
    map_of,
    optional,
)

PROGRESS = Form(
    Progress,
    routing=map_of(WHOLE_OR_TEXT),
    recipient=Form(Recipient, channel=WHOLE_OR_TEXT, owner=optional(TEXT)),
    status=choice("pending", "sent", "dropped", "superseded"),
    settled=optional(NUMBER),
    error=optional(TEXT),
    held_up=FLAG,
    replaces_loud=FLAG,
    receipt=optional(Form(Receipt, channel=WHOLE_OR_TEXT, message_id=optional(WHOLE_OR_TEXT))),
    sent_with=WHOLE,
    muted=FLAG,
    notes=list_of(TEXT),
)
