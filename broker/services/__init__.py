"""The AWS services that the broker speaks, and the parts that several of them share.

Each module or package here has an `install(node)`, which registers its API and its background
jobs. Installing is cheap: whatever is slow to import or to create waits until it is first used.
"""
