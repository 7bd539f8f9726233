"""Google's own descriptions of its APIs, which google-api-python-client ships, as checks of requests and replies."""

import functools
import importlib.util
import json
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

# The method's own text recommends it, but its list of parameters has lost it. The client copes with a refusal.
UNLISTED = {("compute.instances.aggregatedList", "returnPartialSuccess")}
_VALUES = {"boolean": "true|false", "integer": r"-?\d+"}


@functools.cache
def document(api):
    package = Path(importlib.util.find_spec("googleapiclient").origin).parent
    return json.loads((package / f"discovery_cache/documents/{api}.v1.json").read_bytes())


@dataclass(frozen=True)
class Method:
    api: str
    spec: dict
    path: re.Pattern

    @property
    def id(self):
        return self.spec["id"]

    def request_faults(self, request):
        """What Google's description does not allow in a request for this method."""
        known = document(self.api)["parameters"] | self.spec["parameters"]
        given = request.query | {
            k: unquote(v) for k, v in self.path.fullmatch(request.path).groupdict().items()
        }
        for name, each in known.items():
            if name not in given and (each.get("required") or each["description"].startswith("Required.")):
                yield f"{self.id} needs {name}"
        for name, value in given.items():
            if not (each := known.get(name)):
                if (self.id, name) not in UNLISTED:
                    yield f"{self.id} has no parameter {name}"
                continue
            form = each.get("pattern") or "|".join(each.get("enum", ())) or _VALUES.get(each["type"], ".*")
            if not re.fullmatch(form, value):
                yield f"{self.id} does not take {name}={value}"
        if "fields" in given:
            yield from _mask_faults(parse_mask(given["fields"]), self.spec["response"], self.api)

    @property
    def reply_schema(self):
        return json_schema(self.api, self.spec["response"]["$ref"])


@functools.cache
def _reads():
    def within(resource):
        yield from resource.get("methods", {}).values()
        for each in resource.get("resources", {}).values():
            yield from within(each)

    def pattern(path):
        # {+name} can span segments, and its own pattern says how many.
        return re.compile(re.sub(r"{\+(\w+)}", r"(?P<\1>.+)", re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", path)))

    return [
        Method(api, spec, pattern(f"/{document(api)['servicePath']}{spec['path']}"))
        for api in ("compute", "oslogin", "storage")
        for spec in within(document(api))
        if spec["httpMethod"] == "GET"
    ]


def method_at(path):
    """The GET method that a path belongs to, if any."""
    return next((method for method in _reads() if method.path.fullmatch(path)), None)


@functools.cache
def json_schema(api, name):
    """One of a document's schemas as JSON Schema, in which a field that Google does not list is an error."""

    def convert(node):
        if "$ref" in node:
            return {"$ref": f"#/$defs/{node['$ref']}"}
        schema = {key: node[key] for key in ("type", "enum") if node.get(key, "any") != "any"}
        if node.get("format") in ("int64", "uint64"):
            schema["pattern"] = r"^-?\d+$"
        if "items" in node:
            schema["items"] = convert(node["items"])
        if node["type"] == "object":
            schema["properties"] = {key: convert(each) for key, each in node.get("properties", {}).items()}
            schema["additionalProperties"] = "additionalProperties" in node and convert(
                node["additionalProperties"]
            )
        return schema

    return {"$ref": f"#/$defs/{name}", "$defs": {k: convert(v) for k, v in document(api)["schemas"].items()}}


def parse_mask(text):
    """`a,b/c,d(e,f)` as a tree of names, in which `None` takes all that is below."""
    tokens = re.findall(r"[\w*]+|.", text)

    def selection():
        tree = {}
        while True:
            branch, name = tree, tokens.pop(0)
            while tokens[:1] == ["/"]:
                branch, name = branch.setdefault(name, {}), tokens[1]
                del tokens[:2]
            assert re.fullmatch(r"\w+|\*", name), text
            branch[name] = None
            if tokens[:1] == ["("]:
                tokens.pop(0)
                branch[name] = selection()
                assert tokens.pop(0) == ")", text
            if tokens[:1] != [","]:
                return tree
            tokens.pop(0)

    tree = selection()
    assert not tokens, text
    return tree


def masked(value, tree):
    if tree is None:
        return value
    if isinstance(value, list):
        return [masked(each, tree) for each in value]
    if not isinstance(value, dict):
        return value
    return {k: masked(v, tree[k if k in tree else "*"]) for k, v in value.items() if k in tree or "*" in tree}


def _mask_faults(tree, node, api):
    while "$ref" in node or "items" in node:
        node = document(api)["schemas"][node["$ref"]] if "$ref" in node else node["items"]
    for name, below in (tree or {}).items():
        if inner := node.get("properties", {}).get(name) or node.get("additionalProperties"):
            yield from _mask_faults(below, inner, api)
        else:
            yield f"{node.get('id')} has no field {name}"
