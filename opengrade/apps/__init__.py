"""How to call an app: a function, a framework's object or a service."""
