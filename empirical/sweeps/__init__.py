"""From a grid of runs to stored records.

A worker imports only `job`, `values`, `worker` and `local`. They need nothing from `bounds`, so that a worker
starts in a fraction of the time that importing sympy takes.
"""
