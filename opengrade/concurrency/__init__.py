"""Threads and event loops: the pool that abandons hung work, and the bridge to a loop."""
