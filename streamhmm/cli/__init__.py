"""The command line: flags and printing only.

main.py lists the commands. Each has a module of its name, imported only when it is called; the
other modules are what they share. `--help` must not wait for NumPy or Numba, so a command reaches
those through lazy packages (`streamhmm.load`, `jobs.train`) or imports them when it runs.
"""
