"""One module per device-plugin dialect, behind one protocol."""
