"""The commands. Each imports the rest of ebb only when it runs, so that --help is quick."""
