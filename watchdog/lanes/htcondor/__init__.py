"""Claimed GPU slots in an HTCondor pool."""
