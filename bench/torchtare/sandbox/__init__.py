"""Keeps a program from changing the user's files and from reaching the network. It needs only the standard library.

`guard.py` starts the program and watches its system calls. Each of its processes then calls `private_files.enter`.
"""
