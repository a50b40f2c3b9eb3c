"""What every other folder shares. Standard library only.

metrics    the catalogue: one row defines a metric
run        what a run folder says about itself (run.json)
table      the append-only sample files in a run folder
store      finding, listing and removing runs
marks      phases and results, sent from inside a job to its recorder
command    masking secrets in a command line, and naming a workload after it
process    reading and identifying one process
units      figures as people read them
errors     the errors that users see as one line
"""

VERSION = "0.1.0"
