"""Compute Engine VMs."""
