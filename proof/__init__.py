"""Evidence that no acknowledged message is lost: real processes, faults, and a history checker.

`clients` make calls and write them into a `history`, while `faults` strike a `cluster`. After a
full drain the `checker` judges the history. docs/reliability.md has the method.
"""
