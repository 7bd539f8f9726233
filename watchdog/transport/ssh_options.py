"""Turns ssh config keywords into asyncssh's arguments, so that asyncssh need not read the config itself."""

import functools
import socket
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

from asyncssh import encryption, kex, mac, public_key

from watchdog.transport.ssh_keywords import Keywords

# Just over the usual time between samples, since a keepalive costs CPU too, and each sample does its job.
KEEPALIVE_SECONDS = 70
_CERTIFICATE = "-cert-v01@openssh.com"
# asyncssh would choose ChaCha20, which costs it several times as much for each packet.
_CHEAP_CIPHERS = ("aes256-gcm@openssh.com", "aes128-gcm@openssh.com")
# ssh's word, and the number that asyncssh's reader gives in its place.
_FAMILIES = {
    name: family
    for word, family in (("inet", socket.AF_INET), ("inet6", socket.AF_INET6))
    for name in (word, str(family))
}


def connect_options(keywords: Keywords) -> dict[str, Any]:
    ciphers = _algorithms(
        keywords.one("ciphers"), encryption.get_encryption_algs(), encryption.get_default_encryption_algs()
    )
    host_based = keywords.is_on("hostbasedauthentication") and keywords.is_on("enablesshkeysign")
    bind, with_keys = keywords.one("bindaddress"), keywords.one("pubkeyauthentication")
    options: dict[str, Any] = {
        "family": _FAMILIES.get(keywords.one("addressfamily") or "", socket.AF_UNSPEC),
        "local_addr": (bind, 0) if bind else None,
        "encryption_algs": sorted(ciphers, key=lambda name: name not in _CHEAP_CIPHERS),
        "kex_algs": _algorithms(
            keywords.one("kexalgorithms"), kex.get_kex_algs(), kex.get_default_kex_algs()
        ),
        # With none in common, a cipher that needs no MAC can still be agreed on.
        "mac_algs": _algorithms(keywords.one("macs"), mac.get_mac_algs(), mac.get_default_mac_algs()) or (),
        "public_key_auth": with_keys if with_keys == "unbound" else with_keys not in ("no", "false"),
        "gss_auth": keywords.is_on("gssapiauthentication"),
        "host_based_auth": host_based,
        "client_host_keysign": host_based,
        "env": dict(each.partition("=")[::2] for each in keywords.get("setenv", ()) if "=" in each),
        "send_env": list(keywords.get("sendenv", ())),
        "keepalive_interval": KEEPALIVE_SECONDS,
        "keepalive_count_max": 1,
    }
    if 0 < (sooner := int(keywords.one("serveraliveinterval") or 0)) < KEEPALIVE_SECONDS:
        options["keepalive_interval"] = sooner
        options["keepalive_count_max"] = max(int(keywords.one("serveralivecountmax") or 3), 1)
    # The keyword got its present name in OpenSSH 8.5.
    if accepted := keywords.one("pubkeyacceptedalgorithms") or keywords.one("pubkeyacceptedkeytypes"):
        options["signature_algs"] = _algorithms(
            ",".join(map(without_certificate, accepted.split(","))),
            public_key.get_public_key_algs(),
            public_key.get_default_public_key_algs(),
        )
    return options


def host_key_algorithms(keywords: Keywords) -> list[str]:
    return _algorithms(
        keywords.one("hostkeyalgorithms"),
        public_key.get_certificate_algs() + public_key.get_public_key_algs(),
        public_key.get_default_certificate_algs() + public_key.get_default_public_key_algs(),
    )


def without_certificate(algorithm: str) -> str:
    """Returns the algorithm of the plain key that a certificate's algorithm goes with."""
    return algorithm.replace(_CERTIFICATE, "@openssh.com" if algorithm.startswith("sk-") else "")


def _algorithms(wanted: str | None, supported: Iterable[bytes], default: Iterable[bytes]) -> list[str]:
    """Returns those of a keyword's algorithms that asyncssh has. A first `+`, `-` or `^` edits the default."""
    return list(_chosen(wanted or "+", tuple(supported), tuple(default)))


@functools.lru_cache(64)
def _chosen(wanted: str, supported: tuple[bytes, ...], default: tuple[bytes, ...]) -> tuple[str, ...]:
    usual = [name.decode() for name in default]
    names = [name.decode() for name in supported]
    named = [name for glob in wanted.lstrip("+-^").split(",") for name in names if fnmatchcase(name, glob)]
    edited = {"+": usual + named, "^": named + usual, "-": [name for name in usual if name not in named]}
    return tuple(dict.fromkeys(edited.get(wanted[0], named)))
