"""Which new nodes pay: in place of present ones, or ahead of a rise.

`search` finds swaps by sums, `check` plays one through, and `rise` orders ahead. They choose from
a `menu`, within the limits of `ordering`. `chooser` puts them together, for all who ask.
"""
