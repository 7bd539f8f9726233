import pytest

from watchdog.errors import ConfigError
from watchdog.plugins import load_config


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "config.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(tmp_path / "config.toml", lanes=True, destinations=True)

    return read


@pytest.fixture
def mistakes(read, tmp_path):
    def mistakes(text):
        with pytest.raises(ConfigError) as caught:
            read(text)
        return [
            mistake.removeprefix(f"{tmp_path}/config.toml").lstrip(": ") for mistake in caught.value.mistakes
        ]

    return mistakes
