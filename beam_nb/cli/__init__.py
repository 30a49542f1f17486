"""The command line: arguments in, tables out.

main.py parses the arguments (arguments.py) and calls `run` in the module that is named after the command. The commands
that read data share a Job (job.py).
"""
