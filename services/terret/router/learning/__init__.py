"""What outcomes teach about models.

Shared imports correct the first guess, then the user's own imports, and then their runs. Postgres holds the outcomes
and the fitted regressions, and each estimate first checks their version, so replicas agree.
"""
