"""The base class of job results, their run statistics, and their file formats."""
