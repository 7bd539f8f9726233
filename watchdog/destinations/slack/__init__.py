"""Slack, through an incoming webhook or a bot."""
