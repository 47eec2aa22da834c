"""The settings of scientia-atlas."""

from terret.foundation.settings.values import Section


class Atlas(Section):
    pass
