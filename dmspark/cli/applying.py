"""The `recommend` and `match` commands."""

from dmspark import applying
from dmspark.cli.job_command import build_job_command

recommend = build_job_command("recommend", applying.recommend, ["rules", "input"])
match = build_job_command("match", applying.match, ["patterns", "input"])
