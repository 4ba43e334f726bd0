"""Speed and accuracy, measured against peers. See docs/benchmarks.md."""
