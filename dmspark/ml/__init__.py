"""Drop-in replacements for Spark MLlib's miners. `dmspark.ml.fpm` requires pyspark."""
