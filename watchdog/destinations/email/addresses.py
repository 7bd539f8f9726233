"""E-mail addresses, held to a strict form so that each is one recipient and never a second header."""

import re
from email.headerregistry import Address
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

_LOCAL_PART = r"[A-Za-z0-9_][A-Za-z0-9_+'-]*(?:\.[A-Za-z0-9_+'-]+)*"
_ADDRESS = rf"{_LOCAL_PART}@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*"
_NAMED = re.compile(rf'"?(?P<name>[^<>"]*?)"?\s*<(?P<address>{_ADDRESS})>|(?P<bare>{_ADDRESS})')
_OWNER = "{owner}"
# RFC 5321, 4.5.3.1.1.
_LONGEST_LOCAL_PART = 64


def parse(text: str) -> Address:
    """Reads an address, bare or with a name before it."""
    if not text.strip().isprintable() or not (found := _NAMED.fullmatch(text.strip())):
        raise ValueError('is not one e-mail address. Write one like "gpus@example.org".')
    return Address(found["name"] or "", *(found["address"] or found["bare"]).split("@"))


def of_owner(template: str, owner: str) -> str | None:
    """Returns `None` for an owner that is not a plain local part. Whoever starts a workload may choose it."""
    plain = len(owner) <= _LONGEST_LOCAL_PART and re.fullmatch(_LOCAL_PART, owner)
    return template.replace(_OWNER, owner) if plain else None


def _mailbox(text: str) -> str:
    parse(text)
    return text.strip()


def _template(text: str) -> str:
    local, _, domain = text.strip().partition("@")
    if _OWNER not in local or not re.fullmatch(_ADDRESS, f"{local.replace(_OWNER, 'owner')}@{domain}"):
        raise ValueError('is not an address with {owner} before the @. Write one like "{owner}@example.org".')
    return text.strip()


def _listed(value: object) -> object:
    return [each for each in re.split("[,;]", value) if each.strip()] if isinstance(value, str) else value


Mailbox = Annotated[str, AfterValidator(_mailbox)]
Template = Annotated[str, AfterValidator(_template)]
Recipients = Annotated[
    tuple[Annotated[str, AfterValidator(lambda text: parse(text).addr_spec)], ...], BeforeValidator(_listed)
]
