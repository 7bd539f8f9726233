"""Sorts Slack's error codes by what can be done about them."""

import re

from watchdog.destinations.posting import Reply
from watchdog.errors import WatchdogError
from watchdog.notify.destination import ChannelRefused, Misconfigured, Retryable, Undeliverable

_NEW_TOKEN = "Copy the bot token again from the app's OAuth & Permissions page."
_NEW_WEBHOOK = "Add an incoming webhook again, and use its new address."
_OF_APP = {
    **dict.fromkeys(("invalid_auth", "token_revoked", "token_expired"), _NEW_TOKEN),
    "not_authed": "It got no token. Give an incoming webhook's address, or set channel and token_file for a bot.",
    **dict.fromkeys(("account_inactive", "not_allowed_token_type"), _NEW_TOKEN),
    **dict.fromkeys(
        ("no_service", "no_active_hooks", "invalid_token", "no_team", "team_disabled"), _NEW_WEBHOOK
    ),
    "missing_scope": "Give the app the scope chat:write, and install it again.",
}
_OF_CHANNEL = {
    "channel_not_found": "Check the id of the channel or member, and invite the bot to a private channel.",
    "not_in_channel": "Invite the bot to the channel.",
    "messages_tab_disabled": "Turn on the Messages tab under the app's App Home.",
    **dict.fromkeys(("is_archived", "channel_is_archived"), "Unarchive the channel, or use another."),
    **dict.fromkeys(("user_not_found", "user_disabled", "cannot_dm_bot"), "Check their member id."),
    **dict.fromkeys(
        (
            "restricted_action",
            "restricted_action_read_only_channel",
            "action_prohibited",
            "ekm_access_denied",
            "posting_to_general_channel_denied",
        ),
        "Ask an admin of the workspace to let the app post there.",
    ),
}
_OF_TEXT = ("no_text", "msg_too_long", "invalid_payload")
_PASSING = (
    "ratelimited",
    "rate_limited",
    "internal_error",
    "fatal_error",
    "service_unavailable",
    "request_timeout",
)
_OF_EARLIER_MESSAGE = (
    "message_not_found",
    "thread_not_found",
    "cant_update_message",
    "edit_window_closed",
    "cannot_reply_to_message",
    "restricted_action_thread_locked",
    "restricted_action_non_threadable_channel",
)


class EarlierMessageGone(WatchdogError):
    """The message that was to be edited or replied to can no longer be."""


def refusal(reply: Reply, key: str) -> WatchdogError:
    """A bot gets its code in JSON, and a webhook as the whole body. `key` is the config's key for the address."""
    code = str(reply.json().get("error") or reply.body.decode(errors="replace").strip())
    if not re.fullmatch(r"[a-z_]{1,60}", code):
        # Any other body could quote the address.
        wrong = Retryable(f"Slack answered {reply.status}, and not in its own JSON. Check {key}.")
        return wrong if reply.ok else reply.error("Slack", key)
    said = f'Slack said "{code}".'
    if code in _OF_APP:
        return Misconfigured(f"{said} {_OF_APP[code]}")
    if code in _OF_CHANNEL:
        return ChannelRefused(f"{said} {_OF_CHANNEL[code]}")
    if code in _OF_TEXT:
        return Undeliverable(said)
    if code in _OF_EARLIER_MESSAGE:
        return EarlierMessageGone(said)
    if code in _PASSING:
        return Retryable(said, reply.retry_after)
    return WatchdogError(said) if reply.ok else reply.error(f'Slack said "{code}" and', key)
