"""Puts typed facts into words, with no markup. Whatever the policy or the engine has to say is worded here."""
