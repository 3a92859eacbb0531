"""Child processes, and the reaper that lets none outlive the host."""
