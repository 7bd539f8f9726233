"""Prometheus Alertmanager, which is told what is open and does its own routing and paging."""
