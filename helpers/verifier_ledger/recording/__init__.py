"""The slow, optional step that writes `data/`: one study for each `record` command."""
