"""Reads and merges kubeconfig files as client-go does. No error quotes one, because they hold secrets."""

import base64
import contextlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from watchdog.config.file import decode
from watchdog.errors import WatchdogError
from watchdog.text import clean

_PEM_BLOCK = re.compile(rb"-----BEGIN [A-Z0-9 ]+-----.*?-----END [A-Z0-9 ]+-----", re.DOTALL)


class _Loader(yaml.CSafeLoader):
    """libyaml, of which client-go's parser is a port. Dates, times and a lone `=` stay text, as they do there."""


def _scalar(loader: _Loader, node: yaml.ScalarNode) -> Any:
    if node.tag.endswith(("timestamp", "value")) or ":" in node.value:
        return node.value
    return yaml.CSafeLoader.yaml_constructors[node.tag](loader, node)


for _tag in ("timestamp", "value", "int", "float"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _scalar)


def parse(text: str) -> Any:
    """Returns JSON, or the first document of YAML."""
    with contextlib.suppress(ValueError):
        return json.loads(text)
    return next(yaml.load_all(text, _Loader), None)


class Entry(BaseModel):
    """Base class of the parts of a kubeconfig. A field that is null or empty is absent."""

    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"),
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_is_absent(cls, data: Any) -> Any:
        return {k: v for k, v in data.items() if v not in (None, "")} if isinstance(data, dict) else data


class Named(Entry):
    """An item of a list of contexts, clusters, users, extensions or variables."""

    name: str = ""
    context: Any = None
    cluster: Any = None
    user: Any = None
    extension: Any = None
    value: str = ""


class _Located(Entry):
    """An entry whose paths start at the folder of its file."""

    folder: Path

    def pem(self, file: str, data: str) -> str:
        """Returns the PEM blocks of a file or of base64 data, without any comments around them."""
        if not file and not data:
            return ""
        try:
            blocks = _PEM_BLOCK.findall(base64.b64decode(data) if data else (self.folder / file).read_bytes())
        except ValueError:
            blocks = []
        if not blocks:
            what = "a -data field of the kubeconfig" if data else self.folder / file
            raise WatchdogError(
                f"{what} holds no certificate or key in PEM form. Fetch the kubeconfig again."
            )
        return b"\n".join(blocks).decode("ascii", "ignore") + "\n"


class Cluster(_Located):
    """Where an API server is, and how to know it."""

    server: str
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[Named] = Field(default_factory=list)

    def authority(self) -> str:
        return self.pem(self.certificate_authority, self.certificate_authority_data)


class PlugIn(Entry):
    """A program that prints credentials."""

    command: str
    args: list[str | None] = Field(default_factory=list)
    env: list[Named] = Field(default_factory=list)
    api_version: str | None = Field(None, alias="apiVersion")
    provide_cluster_info: bool = Field(False, alias="provideClusterInfo")
    install_hint: str = Field("", alias="installHint")


class AuthProvider(Entry):
    """A way to log in that was built into clients before there were plug-ins."""

    name: str = ""
    config: dict[str, Any] = Field(default_factory=dict)


class User(_Located):
    """Credentials, and whom to act as."""

    token: str = ""
    token_file: str = Field("", alias="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    exec: PlugIn | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = Field("", alias="as")
    as_uid: str = ""
    as_groups: list[str] = Field(default_factory=list)
    as_user_extra: dict[str, list[str]] = Field(default_factory=dict)

    @property
    def has_certificate(self) -> bool:
        return bool(self.client_certificate or self.client_certificate_data)

    @property
    def plug_in(self) -> PlugIn | None:
        """The program to run. Any other credential comes before it."""
        return None if self.token or self.token_file or self.username or self.has_certificate else self.exec


class _Context(Entry):
    """A cluster and a user, by name."""

    cluster: str = ""
    user: str = ""


class _File(Entry):
    """One kubeconfig. An entry is checked only if it is used."""

    current_context: str = ""
    contexts: list[Named | None] = Field(default_factory=list)
    clusters: list[Named | None] = Field(default_factory=list)
    users: list[Named | None] = Field(default_factory=list)


E = TypeVar("E", bound=Entry)


def choose(files: Sequence[Path], wanted: str | None) -> tuple[Cluster, User]:
    """Returns the cluster and the user of a context. Of several files, the first to name an entry wins."""
    entries: dict[tuple[str, str], tuple[Any, Path]] = {}
    for file in [file for file in files if file.exists()] or files:
        config = _read(file)
        wanted = wanted or config.current_context
        for kind in ("context", "cluster", "user"):
            for each in filter(None, getattr(config, f"{kind}s")):
                entries.setdefault((kind, each.name), (getattr(each, kind), file))

    def entry(model: type[E], kind: str, name: str) -> E:
        data, file = entries.get((kind, name), (None, files[0]))
        located = {**(data or {}), "folder": file.absolute().parent} if isinstance(data or {}, dict) else data
        return _validate(model, located, file, f"{kind} {clean(name, 80)}")

    if ("context", wanted or "") not in entries:
        known = ", ".join(name for kind, name in entries if kind == "context")
        fix = f"Set context to one of: {clean(known, 500)}." if known else "Set kubeconfig to another file."
        raise WatchdogError(
            f"the kubeconfig has no {f'context {wanted}' if wanted else 'current-context'}. {fix}"
        )
    context = entry(_Context, "context", wanted or "")
    if ("cluster", context.cluster) not in entries:
        raise WatchdogError(
            f'the kubeconfig has no cluster "{context.cluster}", which context {wanted} names.'
        )
    return entry(Cluster, "cluster", context.cluster), entry(User, "user", context.user)


def _read(file: Path) -> _File:
    try:
        return _validate(_File, parse(decode(file.read_bytes())) or {}, file, "the file")
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise WatchdogError(f"{file} is not a valid kubeconfig: it stops being YAML{where}.") from None


def _validate(model: type[E], data: Any, file: Path, what: str) -> E:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "shape"
        fault = "no" if first["type"] == "missing" else "an unexpected"
        raise WatchdogError(f"{file} is not a valid kubeconfig: {what} has {fault} {field}.") from None
