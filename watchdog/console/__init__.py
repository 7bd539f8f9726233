"""Telegram as a console: buttons and commands. None of them can change a machine."""
