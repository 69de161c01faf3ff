"""A run's models for other libraries. The package is not named `export`, which would hide `wl.export`."""
