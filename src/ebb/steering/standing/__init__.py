"""Standing mode: deletion costs that are in place before any scale-down."""
