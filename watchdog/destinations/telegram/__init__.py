"""Telegram: alerts in chats, charts, and the buttons and commands that answer them."""
