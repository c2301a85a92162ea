"""The commands, start to end: spec, sides, measure, stats, store. Nothing here prints."""
