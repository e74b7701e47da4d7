"""The Python half of swarm's torch engine. It is embedded in the Go binary and needs only torch."""
