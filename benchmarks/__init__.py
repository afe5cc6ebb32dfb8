"""Time, peak memory and accuracy of every feature. `scripts/benchmark` runs them; see docs/benchmarks.md."""
