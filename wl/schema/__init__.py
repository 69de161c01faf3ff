"""The records that every stage shares: rows, settings, limits and the error that users see."""
