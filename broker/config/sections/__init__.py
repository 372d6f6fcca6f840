"""One module for each kind of declaration, named as its key in the file. It holds:

- `Declared`, the type of the section's content;
- `AFTER`, the names of the sections to apply first;
- `async def apply(setup, declared, place)`, which calls actions through `setup`. It runs at every
  start, perhaps on several nodes at once, so doing it twice must change nothing.
"""
