"""Writing files and resumable jobs so that nothing is lost."""
