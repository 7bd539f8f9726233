import pytest

from watchdog.frozen import replace
from watchdog.model import Barrier, Moment


def test_a_copy_has_its_changes_and_a_misspelt_field_is_refused():
    assert replace(Moment(1, 2, "boot"), steady=3) == Moment(1, 3, "boot")
    assert replace(Barrier("gateway", "a"), name="b") == Barrier("gateway", "b")
    for value in (Moment(1, 2), Barrier("gateway")):
        with pytest.raises(TypeError, match="stedy"):
            replace(value, stedy=3)
