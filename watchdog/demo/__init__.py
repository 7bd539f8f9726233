"""A simulated fleet on loopback, for `gpu-watchdog demo`."""
