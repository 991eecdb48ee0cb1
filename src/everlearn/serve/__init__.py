"""A model over HTTP, and the page that teaches it. Needs the extra `serve`."""
