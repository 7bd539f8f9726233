"""The loops that join lanes, probes, policy, store and delivery."""
