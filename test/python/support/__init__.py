"""Code shared by the execution suite.

Only `running` imports qtensor, so the expected results cannot depend on the code under test.
"""
