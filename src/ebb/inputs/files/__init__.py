"""What users write and export: manifests, dumps, config, histories and scenarios."""
