"""Pose by structural similarity: the measure, a compiled search, and the gallery."""
