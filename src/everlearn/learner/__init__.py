"""`Learner`, and the work behind each of its methods."""
