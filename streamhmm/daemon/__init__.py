"""The daemon: a journal, a store and a commit loop, which `service` runs over a transport."""
