"""The demo's simulated machine, with an `nvidia-smi` that records its calls and can misbehave."""

from watchdog.demo import machine
from watchdog.demo.machine import write_whole

_HOOKS = """#!/bin/sh
echo "$1" >>"$MACHINE/calls"
[ -f "$MACHINE/instead" ] && . "$MACHINE/instead"
"""


class Machine(machine.Machine):
    """A simulated GPU machine that can be made to fail."""

    nvidia_smi = _HOOKS + machine.NVIDIA_SMI.partition("\n")[2]

    @property
    def calls(self):
        """The first argument of each call of nvidia-smi so far."""
        log = self.folder / "calls"
        return log.read_text().split() if log.exists() else []

    def set(self, *utilisation, cells=None):
        """Sets one utilisation for each GPU. `cells` changes other fields on all of them; `None` removes one."""
        self._cells = cells or {}
        super().set(*utilisation)

    def instead(self, script):
        """Sets shell code for nvidia-smi to run before it prints its table."""
        write_whole(self.folder / "instead", script or "")

    def _row(self, index, util):
        return super()._row(index, util) | self._cells
