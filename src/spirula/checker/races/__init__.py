"""Finds data races by the Vulkan memory model, in two steps that share one build.

The `screen` runs on all threads, and is cheap because it knows only the plainest order: one invocation's own, and
control barriers. It passes no race, and nearly every correct kernel. After an access that it cannot excuse, what the
dispatch has written is put back, and the `judge` runs it again on one thread. That keeps a graph of all
synchronisation, and asks `order` for a path through it between each two accesses that conflict.
"""
