"""The Spark engine. `session` is its only module that can be imported without pyspark."""
