"""The demo's world, made of the stand-ins that check their clients and can be made to fail."""

import os

from tests.support.standins.gcp import Gcp
from tests.support.standins.iap import Iap
from tests.support.standins.runpod import Runpod
from tests.support.standins.ssh import Network
from tests.support.standins.telegram import Telegram
from watchdog.demo import world


class World(world.World):
    """All the tests' stand-ins, which run inside a `with` block, and the daemon's config for them."""

    def __enter__(self):
        self.network = self._stack.enter_context(Network(self.folder / "machines"))
        self.gcp = self._stack.enter_context(Gcp())
        self.iap = self._stack.enter_context(Iap(self.gcp))
        self.runpod = self._stack.enter_context(Runpod())
        self.telegram = self._stack.enter_context(Telegram(world.CHAT))
        return self

    @property
    def environment(self):
        return super().environment | {"AWS_EC2_METADATA_DISABLED": "true", "BOTO_CONFIG": os.devnull}

    @property
    def violations(self):
        return self.gcp.violations + self.iap.violations + self.runpod.violations + self.telegram.violations

    def gcp_table(self, **more):
        return super().gcp_table(**{"iap_url": self.iap.url} | more)
