"""The typed records that pass between the driver, the probes and the journal. They hold facts, and no sentence."""
