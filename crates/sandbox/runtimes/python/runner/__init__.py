"""Loads an app from memory and serves its requests. This package is untrusted once app code has run.

An app can log its own stack or a `repr`, and those logs reach the agent. The file names, class names and
line numbers in this package are therefore agent-visible text, as are the names of the functions that call
app code or that app code calls. Change them only together with the task version.
"""
