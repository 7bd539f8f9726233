"""The AWS lane against botocore's model of EC2. The stand-in checks each request's parameters itself."""

from typing import get_args

import pytest
from pydantic import BaseModel

from tests.support.standins.ec2 import service
from watchdog.lanes.aws import lane, replies


def members(shape):
    """Returns a structure's members, or those of a list's items, by their names in XML."""
    shape = shape.member if shape.type_name == "list" else shape
    return {each.serialization.get("name", name): each for name, each in shape.members.items()}


def misreadings(model, shape):
    for field in model.model_fields.values():
        inner = next(iter(get_args(field.annotation)), field.annotation)
        if field.alias not in members(shape):
            yield f"{model.__name__}.{field.alias}"
        elif isinstance(inner, type) and issubclass(inner, BaseModel):
            yield from misreadings(inner, members(shape)[field.alias])


@pytest.mark.parametrize(
    ("action", "path", "model"),
    [
        ("DescribeInstances", "reservationSet", replies.Reservation),
        ("DescribeInstances", "reservationSet/instancesSet", replies.Instance),
        ("DescribeInstanceTypes", "instanceTypeSet", replies.InstanceType),
        ("DescribeSpotPriceHistory", "spotPriceHistorySet", replies.SpotPrice),
        ("DescribeCapacityReservations", "capacityReservationSet", replies.CapacityReservation),
        ("DescribeRegions", "regionInfo", replies.Region),
    ],
)
def test_each_field_that_is_read_exists(action, path, model):
    shape = service().operation_model(action).output_shape
    for name in path.split("/"):
        shape = members(shape)[name]
    assert list(misreadings(model, shape)) == []


def test_a_wrong_field_is_noticed():
    assert list(misreadings(replies.State, service().shape_for("Placement"))) == ["State.name"]


def test_each_state_is_one_that_we_have_thought_about():
    assert {"pending", "running", *lane._HALTED} == set(service().shape_for("InstanceStateName").enum)
    assert {"spot", "capacity-block"} <= set(service().shape_for("InstanceLifecycleType").enum)
