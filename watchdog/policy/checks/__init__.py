"""One file for each condition. A check says whether its condition holds; `policy.timer` decides what is sent.

A check on samples is given an `Evaluation` by `policy.judge`. A check on listings is called by the engine, and
returns a `Detection` for each subject on which its condition holds.
"""
