"""Does it matter? Pure functions: what was seen, the thresholds and the time in; state and alerts out."""
