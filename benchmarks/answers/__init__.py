"""How often a model answers rightly through Hive, and through a peer."""
