"""Does the reading that the engine's events come from, for the daemon and for commands that look once."""
