"""Reads the cells of a CSV file as people export them. Each error's text continues `column "value"`."""

import re
import unicodedata

_PLAIN = re.compile(r"[0-9]{1,15}(?:\.[0-9]{1,2})?")
_MISSING = re.compile(r"|-|n/?a|nan|null|none|#n/a|err!|\[.*\]")
_UNITS = re.compile(r"^(?:us)?\$|(?:%|w|mi?b|usd|\$|/h|\s)+$|[\s'’_]")
_DECIMAL = re.compile(r"\+?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:e[+-]?[0-9]{1,2})?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:([.,])[0-9]{3})(?:\1[0-9]{3})*(?:(?!\1)[.,][0-9]+)?")


def number(text: str, *, thousands: str = "") -> float | None:
    """`thousands` has the marks that, once and before three digits, could as well be grouping them."""
    if (text.isdecimal() and text.isascii() and len(text) < 16) or _PLAIN.fullmatch(text):
        return float(text)
    text = unicodedata.normalize("NFKC", text).strip().lower()
    if _MISSING.fullmatch(text):
        return None
    text = _UNITS.sub("", text)
    if grouped := _GROUPED.fullmatch(text):
        if len(re.findall("[.,]", text)) > 1:
            text = text.replace(grouped[1], "")
        elif grouped[1] in thousands:
            whole, decimal = text.replace(grouped[1], ""), text.replace(",", ".").rstrip("0").rstrip(".")
            raise ValueError(f"can mean {whole} or {decimal}. Export it without thousands separators.")
    if len(text) > 30 or not _DECIMAL.fullmatch(text):
        raise ValueError("is not a number of 0 or more. Leave the cell empty for a failed reading.")
    return float(text.replace(",", "."))


def percent(text: str) -> float | None:
    value = number(text)
    if value is not None and value > 100:
        raise ValueError("is over 100. Give a percentage for one GPU.")
    return value
