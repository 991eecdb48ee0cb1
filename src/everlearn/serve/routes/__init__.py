"""The routes, by what they do to the model."""
