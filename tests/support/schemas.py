"""Compares replies, and the models that read them, with a provider's JSON Schema."""

from jsonschema import Draft202012Validator


def violations(schema, body):
    return [
        f"{error.json_path}: {error.message[:200]}"
        for error in Draft202012Validator(schema).iter_errors(body)
    ]


def misreadings(model, schema):
    """Each field that a model reads and the provider does not have, or has with another type."""
    return [f"{path} {why}" for path, why in _compare(model, schema) if why != "is optional"]


def assumptions(model, schema):
    """Each field that a model cannot do without, and that the provider does not promise."""
    return sorted(path for path, why in _compare(model, schema) if why == "is optional")


def _compare(model, schema):
    ours = model.model_json_schema()

    def walk(path, mine, theirs):
        mine, theirs = _flat(mine, ours), _flat(theirs, schema)
        # pydantic reads a whole number from a text, as Google writes its 64-bit ones.
        given = {"integer"} if theirs.get("pattern") == r"^-?\d+$" else set()
        given |= theirs["types"] | ({"number"} if "integer" in theirs["types"] else set())
        if mine["types"] and not mine["types"] & given:
            yield path, f"is {sorted(theirs['types'])}"
        for name, field in mine["properties"].items():
            if name not in theirs["properties"]:
                yield f"{path}.{name}", "does not exist"
                continue
            if name in mine["required"] and name not in theirs["required"]:
                yield f"{path}.{name}", "is optional"
            yield from walk(f"{path}.{name}", field, theirs["properties"][name])
        for key in ("items", "additionalProperties"):
            if isinstance(mine.get(key), dict) and theirs.get(key):
                yield from walk(path, mine[key], theirs[key])

    return walk(model.__name__, ours, schema)


def _flat(node, root):
    """A node with its references and combinations merged into it, and without the type null."""
    named = node.get("type", ())
    flat = node | {
        "types": ({named} if isinstance(named, str) else set(named)) - {"null"},
        "properties": node.get("properties", {}),
        "required": set(node.get("required", ())),
    }
    parts = [*node.get("allOf", ()), *node.get("anyOf", ())]
    if "$ref" in node:
        target = root
        for step in node["$ref"].split("/")[1:]:
            target = target[step]
        parts.append(target)
    for part in (_flat(each, root) for each in parts):
        flat = part | flat | {key: flat[key] | part[key] for key in ("types", "properties", "required")}
    return flat
