"""The keys on disk are held to `forms.json`. A key may be added to that file, and none changed or removed."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import pytest

from watchdog.model.facts import Facts
from watchdog.model.reasons import Reason
from watchdog.store.codec import FLAG, NUMBER, Form, HeldIn
from watchdog.store.forms import alerts, deliveries, state, workloads

RECORDED = Path(__file__).with_name("forms.json")


def paths(schema, path):
    """Each key that a form can write, with its type."""
    match schema["type"]:
        case "dataclass":
            yield f"{path}: object"
            for field in schema["schema"]["fields"]:
                yield from paths(field["schema"], f"{path}.{field['serialization_alias']}")
        case "default" | "nullable" | "function-after":
            yield from paths(schema["schema"], path)
        case "tuple":
            for position, item in enumerate(schema["items_schema"]):
                yield from paths(item, f"{path}[{position}]")
        case "dict":
            yield from paths(schema["values_schema"], f"{path}.*")
        case "literal" | "enum":
            yield from (f"{path}: {value}" for value in schema.get("expected") or schema["members"])
        case other:
            yield f"{path}: {other}"


def stored_keys():
    forms = {
        "workload": workloads.WORKLOAD,
        "thresholds": state.THRESHOLDS,
        "state": state.WORKLOAD_STATE,
        "previous run": state.PREVIOUS_RUN,
        "condition": state.ACTIVE_CONDITION,
        "detached run": state.DETACHED_RUN,
        "alert": alerts.ALERT,
        "progress": deliveries.PROGRESS,
        "facts resolved": alerts.RESOLVED,
        **{f"facts {tag}": form for tag, form in alerts.FACT_FORMS.items()},
        **{f"reason {tag}": form for tag, form in alerts.REASON_FORMS.items()},
    }
    return sorted(line for name, form in forms.items() for line in paths(form.schema, name))


def test_the_keys_on_disk_are_those_that_are_recorded():
    assert stored_keys() == json.loads(RECORDED.read_text())


def test_every_class_of_facts_and_of_reasons_has_a_form():
    assert {form.cls for form in alerts.FACT_FORMS.values()} == set(get_args(Facts))
    assert {form.cls for form in alerts.REASON_FORMS.values()} == set(get_args(Reason))


@dataclass(frozen=True)
class Renamed:
    since: float
    announced: bool = False


def test_a_field_that_is_renamed_in_memory_cannot_change_its_key_unnoticed():
    with pytest.raises(TypeError, match="announced, told"):
        Form(Renamed, since=NUMBER, told=FLAG)
    form = Form(Renamed, since=NUMBER, told=HeldIn("announced", FLAG))
    assert form.dump(Renamed(1, True)) == '{"since":1.0,"told":true}'
    assert [form.load(text) for text in ('{"since":1,"told":true}', '{"since":1,"new":0}')] == [
        Renamed(1, True),
        Renamed(1, False),
    ]
