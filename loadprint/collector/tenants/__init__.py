"""Tenants: the VM, pod, container, Slurm job or user that a process belongs to.

paths       what a cgroup path says
vms         what a hypervisor's command line says, and which GPUs are passed through
names       readable names, from the files that runtimes leave
directory   from a PID to its tenant
usage       each tenant's CPU time and host memory
"""
