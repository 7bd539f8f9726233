"""Does it matter? Pure functions: state, sample, limits and the time in; state and alerts out."""
