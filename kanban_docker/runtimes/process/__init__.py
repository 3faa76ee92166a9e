"""Workers as processes on the host, with no sandbox: commands, Hermes profiles and plugins."""
