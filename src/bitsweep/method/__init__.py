"""The mathematics and the rules for findings, as functions that do no I/O."""
