"""Measuring. Nothing here loads numpy, pandas or torch.

Sources      gpu (with gpm, through the gateway nvml), job (with tree, memory, iowait, cgroup), host, versions
Sampling     readings (a period and a failure reason for each call), sampler (a thread for each source)
Recording    recorder (the process that fills a run folder, with folder, credit and inbox), recording (its handle)
Wrapping     wrapper (runs a command as if it were not there), witness (tells whom a signal reached)
"""
