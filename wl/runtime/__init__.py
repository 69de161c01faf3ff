"""The machine: devices, processes, batches and progress."""
