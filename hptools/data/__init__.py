"""Data sets: readers that give one record type, the crop rule, the rendered head and augmentation."""
