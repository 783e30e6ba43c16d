"""From a scan to a folder of results: what each command does, callable without the command line."""
