"""Tell a person: the wording of alerts, and their delivery."""
