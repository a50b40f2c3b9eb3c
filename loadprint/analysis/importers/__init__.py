"""Making ordinary runs out of what others measured.

prometheus   the entry: a host's or a tenant's time window, as runs
times        moments as people type them
access       a server's address and credentials
client       queries, whose answers are whole or refused
targets      which hosts and tenants a window holds
scrapes      one host's raw samples, laid on one row for each scrape
counters     means, peaks and totals from the agent's counters
stay         when a tenant was there, and its part of a GPU
tables       those rows as a run's tables
save         writing runs, all or nothing, and without duplicates
"""
