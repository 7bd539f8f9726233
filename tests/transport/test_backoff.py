import pytest

from watchdog.transport.backoff import doubling


def test_the_wait_doubles_up_to_the_longest():
    assert [doubling(1.5, 10, failures) for failures in range(5)] == [1.5, 3, 6, 10, 10]


@pytest.mark.parametrize(("first", "wait"), [(0, 0), (0.001, 300), (60, 300)])
def test_no_count_of_failures_overflows(first, wait):
    assert doubling(first, 300, 10**9) == wait
