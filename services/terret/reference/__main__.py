from pathlib import Path

from terret.reference import api, cli, settings

PAGES = {"settings.md": settings.page, "api.md": api.page, "cli.md": cli.page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        Path("docs", "reference", name).write_text(page(), "utf-8")
