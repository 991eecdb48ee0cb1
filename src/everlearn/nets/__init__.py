"""Trainable networks, augmentation, and the one training loop. All of it needs torch."""
