"""The only code that imports a framework or hooks a library. `registry.py` lists them."""
