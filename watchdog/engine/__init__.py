"""Events in; alerts and changed records out. Nothing here does I/O or reads a clock."""
