"""One module a protocol. Each names its `request.Wire` as `WIRE`, and is imported only when it is used."""
