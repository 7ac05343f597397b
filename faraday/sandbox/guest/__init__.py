"""The sandbox's first process, which executes every tool there.

It runs on whatever Python the sandbox has, so it uses only the standard library and relative imports. Every
sandbox pays for those imports, so it also does without asyncio, dataclasses, pathlib, subprocess and typing.
"""
