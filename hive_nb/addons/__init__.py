"""The addon interface and its host. docs/addons.md is the contract."""
