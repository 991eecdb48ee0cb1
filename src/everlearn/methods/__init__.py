"""How a lesson changes a model. A method knows nothing of files, SQL or the terminal."""
