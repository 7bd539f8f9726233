"""Vast.ai instances."""
