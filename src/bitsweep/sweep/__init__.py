"""Running a sweep: its passes, from a plan and a journal, on any executor."""
