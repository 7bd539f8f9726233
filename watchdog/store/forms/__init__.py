"""The stored form of every record. The keywords are the keys on disk, and they never change.

To rename a field in memory, keep its key and wrap its type in `HeldIn`. A field that is added needs a default,
because older records lack its key. `tests/store/test_forms.py` holds the forms to a recorded copy.
"""
