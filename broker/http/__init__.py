"""The listeners: a fast front protocol, the aiohttp application behind it, and their guards."""
