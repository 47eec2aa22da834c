"""How large skills may be. Those who read folders and the service that stores them agree on it."""

MANIFEST = "SKILL.md"
MAX_MANIFEST_BYTES = 1 << 20
# Of one skill's folder. In base64 it still fits a request.
MAX_BYTES = 20 << 20
MAX_FILES = 2000
MAX_PATH_BYTES = 1000
# In one request.
MAX_FOLDERS = 500
# In one user's library, or in the team's.
MAX_SKILLS = 100_000
# Past requests that one user has imported, and those in one request.
MAX_IMPORTED_USES = 50_000
BATCH_USES = 500
