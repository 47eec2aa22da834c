from terret.foundation.secrets import *  # noqa: F403
