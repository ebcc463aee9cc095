"""Models: wire adapters, the provider table, retries, prices and the embedded model."""
