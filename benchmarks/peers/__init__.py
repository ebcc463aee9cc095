"""Hive beside other agent libraries, against one scripted server on loopback. docs/benchmarks.md has the method."""
