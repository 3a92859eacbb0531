"""Starting and stopping a host, in the background or as a service."""
