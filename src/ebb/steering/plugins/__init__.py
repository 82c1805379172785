"""The built-in plugins, one concept to a file. `ebb.steering.profiles` lists them."""
