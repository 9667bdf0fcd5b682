"""Computing each stage once: keys, entries, shards and the inventory."""
