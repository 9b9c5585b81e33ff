"""A web service as a task: over the network, or as an ASGI or WSGI app in this process."""
