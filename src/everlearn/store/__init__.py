"""The model file and the feature cache. The only place with SQL."""
