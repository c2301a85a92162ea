"""Brings the dispatch trace back on a release wheel, from the headers and generator that the wheel ships."""
