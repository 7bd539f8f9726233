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


def rule(origin, values=None, routing=None, continues=True, **match):
    least = {key: match.pop(key) for key in list(match) if key.startswith("min_")}
    return Rule(Layer(origin, values or {}, routing or {}), match, continues=continues, **least)


def test_rules_that_continue_combine_and_the_first_to_set_a_key_wins():
    book = Rulebook(
        [Layer("[policy]", {"idle_percent": 9, "hang_after": 7})],
        [
            rule("route", {"idle_percent": 1}, {"chat_id": 1}),
            rule("other", {"remind_after": 1}, name="serve-*"),
            rule("price", {"idle_percent": 2, "usd_per_hour": 3}, {"chat_id": 2, "message_thread_id": 5}),
            rule("last", {"advisory_after": 6 * HOUR}, continues=False),
            rule("hidden", {"ignore": True}),
        ],
    )
    got = book.thresholds_for(gpus(1, own_hardware=True))
    assert (got.idle_percent, got.hang_after, got.usd_per_hour, got.ignore) == (1, 7, 3, False)
    assert (got.routing, tiers(got), got.rule) == ({"chat_id": 1}, (360, 360, 720), "route + price + last")
    assert (got.origins["idle_percent"], got.origins["usd_per_hour"]) == ("route", "price")
    assert [(each.layer.origin, by and by.layer.origin) for each, by in book.unused([gpus(1)])] == [
        ("other", None),
        ("hidden", "last"),
    ]


def test_a_later_rule_sees_the_owner_and_price_that_an_earlier_one_set():
    book = Rulebook(
        rules=[
            rule("1", {"owner": "ada", "usd_per_hour": 50}, owner=""),
            rule("2", {"owner": "bo"}),
            rule("3", {"idle_percent": 1}, owner="ada", min_usd_per_hour=50),
        ]
    )
    unowned, owned = gpus(1, owner=None, usd_per_hour=None), gpus(1, owner="cy")
    assert [book.thresholds_for(each).idle_percent for each in (unowned, owned)] == [1, 5]
    assert [priced(each, book.thresholds_for(each)).owner for each in (unowned, owned)] == ["ada", "bo"]


def test_the_least_size_and_price_count_and_what_is_unknown_is_below_them():
    large, dear = rule("large", min_gpus=4), rule("dear", min_usd_per_hour=10)
    assert [large.matches(gpus(number)) for number in (3, 4, None)] == [False, True, False]
    assert [dear.matches(gpus(1, usd_per_hour=price)) for price in (9.99, 10, None)] == [False, True, False]
    assert Rulebook(rules=[large]).unused([gpus(None)]) == []


def test_a_rule_replaces_an_estimate_with_a_price():
    workload = priced(gpus(8, price_is_estimate=True), merge([Layer("rule", {"usd_per_hour": 31.5})])[0])
    assert (workload.usd_per_hour, workload.price_is_estimate) == (31.5, False)


def test_a_rule_for_workloads_of_a_name_does_not_match_a_project_of_that_name():
    project = Subject("p", "p", "gcp", "ml-prod", type="project")
    globs = ({"name": "ml-*"}, {"name": "*"}, {"lane": "gcp"})
    assert [Rule(Layer("", {}), fields).matches(project) for fields in globs] == [False, True, True]
