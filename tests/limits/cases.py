from tests.limits import command, crowds, editions, fields, inside_runs, requests, stores

CASES = [case for part in (requests, fields, inside_runs, command, crowds, stores, editions) for case in part.CASES]
