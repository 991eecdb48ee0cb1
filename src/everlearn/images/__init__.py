"""Finding labelled images, and decoding them."""
