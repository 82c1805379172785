"""The built-in plugins, one concept to a file. `ebb.ordering.profiles` lists them."""
