"""What `ebb check` finds: rules that are broken, at risk, or without effect."""
