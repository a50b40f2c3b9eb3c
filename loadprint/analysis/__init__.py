"""From a run folder to figures and findings. No plots, and pandas only where a DataFrame is asked for.

importers    runs made from what other systems have stored
samples      a sample file as step functions of time, with its gaps
recorded     a run's tables on one time axis (phases: its named stretches)
share        a GPU's samples as the job's own
signals      the few series that a verdict rests on, in even bins
steady       where start-up ends
bottleneck   what holds each bin back, and the verdict over all of them
advice       the verdict in words, what to change, and what to request
resources    means, peaks and percentiles (caveats: what they leave out)
profile      all of that for one run (schema: its shape; cache: keeping it)
frames       a run as DataFrames
"""
