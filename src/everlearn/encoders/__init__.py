"""Frozen networks that turn images, or class names, into vectors."""
