import pytest

from tests.support.timeline import HOUR, MINUTE, gpus
from watchdog.model import Subject
from watchdog.policy.thresholds import Layer, Rule, Rulebook, merge, priced


def tiers(thresholds):
    return tuple(
        t / MINUTE
        for t in (thresholds.advisory_after, thresholds.escalation_after, thresholds.backstop_after)
    )


@pytest.mark.parametrize(
    ("given", "expected", "warns"),
    [
        ({}, (30, 60, 120), False),
        ({"advisory_after": 360}, (360, 360, 720), False),
        ({"escalation_after": 10}, (30, 30, 60), True),
        ({"escalation_after": 0}, (30, 0, 0), False),
        ({"backstop_after": 5}, (30, 60, 60), False),
        ({"escalation_after": 0, "backstop_after": 5}, (30, 0, 30), False),
        ({"advisory_after": 0, "escalation_after": 10}, (0, 10, 20), False),
    ],
)
def test_tiers_are_put_in_order(given, expected, warns):
    thresholds, early = merge([Layer("test", {key: minutes * MINUTE for key, minutes in given.items()})])
    assert (tiers(thresholds), bool(early)) == (expected, warns)


def test_the_first_rule_whose_every_key_holds_wins():
    book = Rulebook(
        rules=[
            Rule(Layer("1", {"idle_percent": 1}), {"name": "train-*"}, {"team": "s*"}),
            Rule(Layer("2", {"idle_percent": 2}), {"name": "train-*", "owner": "*"}),
            Rule(Layer("3", {"idle_percent": 3}), {"lane": "test"}),
        ]
    )
    assert book.thresholds_for(gpus(1, labels={"team": "search"})).idle_percent == 1
    assert book.thresholds_for(gpus(1, labels={"team": "ads"})).idle_percent == 2
    assert book.thresholds_for(gpus(1)).origins["idle_percent"] == "2"


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"advisory_after": HOUR}, (60, 0, 0)),
        ({"escalation_after": 0}, (30, 0, 0)),
        ({"escalation_after": 2 * HOUR}, (30, 120, 240)),
        ({"backstop_after": 5 * HOUR}, (30, 0, 300)),
        ({"usd_per_hour": 0}, (30, 0, 0)),
        ({"usd_per_hour": 2}, (30, 60, 120)),
    ],
)
def test_own_hardware_is_loud_only_when_a_rule_asks(rule, expected):
    book = Rulebook([Layer("[policy]", {"escalation_after": HOUR})], [Rule(Layer("rule", rule))])
    assert tiers(book.thresholds_for(gpus(2, own_hardware=True, usd_per_hour=None))) == expected


def test_a_rule_replaces_an_estimate_with_a_price():
    workload = priced(gpus(8, price_is_estimate=True), merge([Layer("rule", {"usd_per_hour": 31.5})])[0])
    assert (workload.usd_per_hour, workload.price_is_estimate) == (31.5, False)


def test_a_rule_for_workloads_of_a_name_does_not_match_a_project_of_that_name():
    project = Subject("p", "p", "gcp", "ml-prod", type="project")
    globs = ({"name": "ml-*"}, {"name": "*"}, {"lane": "gcp"})
    assert [Rule(Layer("", {}), fields).matches(project) for fields in globs] == [False, True, True]
