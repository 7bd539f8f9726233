import pytest

from watchdog.frozen import replace
from watchdog.model import Moment


def test_a_copy_has_its_changes_and_a_misspelt_field_is_refused():
    assert replace(Moment(1, 2, "boot"), steady=3) == Moment(1, 3, "boot")
    with pytest.raises(TypeError, match="Moment has no field stedy"):
        replace(Moment(1, 2), stedy=3)
