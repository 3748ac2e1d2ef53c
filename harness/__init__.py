"""Throw-away servers and other scaffolding that the tests and the benchmarks share."""
