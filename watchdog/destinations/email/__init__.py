"""E-mail, to operators and to each owner."""
