"""One module for each command, holding a click command of the module's name.

`rotate_key.py` is `fanq rotate-key`. A Python keyword takes an underscore, as in `import_.py`.
"""
