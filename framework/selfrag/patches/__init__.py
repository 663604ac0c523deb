"""Speed-ups that use another library's private parts. The setting ``patches`` turns them all off.

A patch stays only while it gains 10% or more alone, as ``benchmarks/patches.py`` measures.
"""
