"""Limits on imported outcomes. The router enforces them, and the command checks a file against them first."""

# For one file, and for all of a user's imports together.
MAX_PROMPTS = 50_000
MAX_OUTCOMES = 500_000
MAX_IMPORTS = 1000
# In one import.
MAX_MODELS = 500
MAX_PROMPT_CHARACTERS = 400_000
MAX_SCORES_A_PROMPT = 5000
# In one request: few enough to embed within its time on a slow machine.
BATCH_PROMPTS = 32
