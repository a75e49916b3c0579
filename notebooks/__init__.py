"""The lessons and their presets, installed as `hptools.notebooks`."""
