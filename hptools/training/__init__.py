"""Training and evaluation. Start reading at `loop.step`."""
