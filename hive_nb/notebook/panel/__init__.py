"""The kernel's side of the JupyterLab extension. labextension/src/protocol.ts describes the messages."""
