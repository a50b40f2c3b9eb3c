"""What every other folder shares. Standard library only.

metrics    the catalogue: one row defines a metric
run        what a run folder says about itself (run.json)
table      the append-only sample files in a run folder
ranks      which runs are the tasks of one Slurm job
store      finding, listing and removing runs
marks      phases, results and copies, sent from inside a job to its recorder (channel: the pipe)
stages     upload, compute and download, as runs keep them
lending    a GPU server's tenants, and a redundant GPU's members, as runs keep them
attempt    one try at one job of a plan
addresses  HOST:PORT as people type it
datasheets what GPUs can do on paper, and their loose names
command    masking secrets in a command line, and naming a workload after it
process    reading and identifying one process (kin: its parent and its orphans)
throttling NVML's clock event reasons as metrics
units      figures as people read them
errors     the errors that users see as one line
"""

VERSION = "0.3.2"
