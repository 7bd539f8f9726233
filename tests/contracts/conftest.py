from tests.lanes.conftest import lane  # noqa: F401
