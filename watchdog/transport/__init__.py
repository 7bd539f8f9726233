"""The only doors out to the machines and clouds that are watched."""
