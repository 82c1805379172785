"""The rules that pods state, and how far a layout is from meeting them."""
